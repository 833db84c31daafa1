//! What requests share, and so must not use up: memory, descriptors, slots, time and the runtime's threads.

mod idle_timer;
mod memory;
mod pool;
mod share;
mod slots;

pub use idle_timer::IdleTimer;
pub use memory::Reservation;
pub use pool::part;
pub use share::{Descriptor, Resources, Share, out_of_descriptors};
pub use slots::{Slot, Slots};

/// Work on more bytes than this would delay other streams by a millisecond or more.
const HEAVY_WORK: usize = 128 << 10;

/// Runs `work` over so many bytes. For a large scan, the runtime first moves its other tasks to another thread.
pub fn scan<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > HEAVY_WORK { tokio::task::block_in_place(work) } else { work() }
}

/// The same for a walk over JSON that builds nothing and matches no pattern, which is several times as fast.
pub fn walk<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    scan(bytes / 8, work)
}
