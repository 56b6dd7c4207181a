//! Scheduling commands, and the driver that applies them.
