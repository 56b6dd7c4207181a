//! Instructions as Vulkan has them, with all that they leave undefined.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Native {
    /// `(a, b)`: undefined for an integer divisor of 0 and for `MIN / -1`; for floats, within 2.5 units.
    Div,
}

impl Native {
    /// Whether running it on any operands does no harm, though the result may be meaningless.
    pub fn is_pure(self) -> bool {
        self != Native::Div
    }
}
