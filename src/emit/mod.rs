//! IR to a plan.
