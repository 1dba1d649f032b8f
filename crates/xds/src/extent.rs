//! Asking the processor for memory before it is read.
//!
//! By the time of a change, a stream's state has left the caches. Most of a small response's cost is
//! then waiting for one piece of it after another, and pieces that are asked for together overlap.

const LINE_BYTES: usize = 64;

/// Where a value lies. It is only a hint, so it may outlive the value.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    start: usize,
    end: usize,
}

impl Extent {
    pub fn of<T: ?Sized>(value: &T) -> Self {
        let start = std::ptr::from_ref(value).addr();
        Self { start: start - start % LINE_BYTES, end: start + size_of_val(value) }
    }

    pub fn prefetch(self) {
        const TO_NEAREST_CACHE: i32 = 0;
        for line in (self.start..self.end).step_by(LINE_BYTES) {
            branches::prefetch_read_data::<u8, TO_NEAREST_CACHE>(std::ptr::without_provenance(
                line,
            ));
        }
    }
}
