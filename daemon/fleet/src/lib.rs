//! What the hosts of a fleet and `toolgatectl fleet` share. `docs/fleet.md` lists the streams and their subjects.

mod bus;
mod order;

pub use bus::{Batch, Bus, Cursor, Delivery, Login, MAX_PART};
pub use order::{Bundle, Order, PublicKey, Signed, SigningKey, serial_now, sha256};
