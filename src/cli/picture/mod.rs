//! Images as arrays. The type of a parameter or a result says which channels it has, and where.

mod decode;
mod read;
mod write;

use tine::plan::{Expr, ValueType};

pub use self::read::read;
pub use self::write::Encoding;

const LAYOUTS: &str = "a picture is `T[n, m]`, `Tx3[n, m]`, `Tx4[n, m]`, `T[n, m, 3]`, `T[n, m, 4]` or `T[3, n, m]`";

#[derive(Clone, Copy, Debug, PartialEq)]
enum ChannelAxis {
    None,
    First,
    Last,
}

#[derive(Clone, Copy, Debug)]
struct Layout {
    axis: ChannelAxis,
    /// 1, 3 or 4.
    channels: usize,
}

impl Layout {
    /// `last_length` stands in where the type leaves the number of channels to a size.
    fn of(ty: &ValueType, last_length: usize) -> Option<Layout> {
        let (axis, channels) = match (&ty.axes[..], ty.lanes) {
            ([_, _], 1) => (ChannelAxis::None, 1),
            ([_, _], lanes) => (ChannelAxis::Last, lanes.into()),
            ([_, _, Expr::Const(channels @ (1 | 3 | 4))], 1) => (ChannelAxis::Last, *channels as usize),
            ([Expr::Const(channels @ (1 | 3 | 4)), _, _], 1) => (ChannelAxis::First, *channels as usize),
            ([_, _, Expr::Var(_)], 1) => (ChannelAxis::Last, last_length),
            _ => return None,
        };
        matches!(channels, 1 | 3 | 4).then_some(Layout { axis, channels })
    }

    fn shape(self, height: usize, width: usize) -> Vec<usize> {
        match self.axis {
            ChannelAxis::None => vec![height, width],
            ChannelAxis::First => vec![self.channels, height, width],
            ChannelAxis::Last => vec![height, width, self.channels],
        }
    }
}
