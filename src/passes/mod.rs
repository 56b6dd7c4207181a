//! Transformations of the IR, one a file. One that can refuse gives a diagnostic and leaves the function as it was.

pub mod forks;
pub mod fusion;
pub mod kernel;
pub mod lanes;
pub mod loops;
pub mod memory;
pub mod numbers;
pub mod scalar;
pub mod shapes;
pub mod tuning;

use crate::diagnostic::Diagnostic;
use crate::ir::{Function, InstId};

pub type Outcome<T = ()> = Result<T, Diagnostic>;

/// Says why a pass does not apply to a loop.
pub fn refusal(func: &Function, inst: InstId, why: &str) -> Diagnostic {
    Diagnostic::error(why).label(func[inst].origin.span, "this loop")
}
