//! Making forks of loops, and reshaping them.

pub mod coalesce;
pub mod distribute;
pub mod expand_copies;
pub mod fission;
pub mod forkify;
pub mod guards;
pub mod monoid;
pub mod order;
pub mod privatize;
pub mod products;
pub mod reshape;
pub mod scatter;
pub mod split_reduce;
pub mod split_scan;
pub mod unforkify;
pub mod updates;
pub mod version;
