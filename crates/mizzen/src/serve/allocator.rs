//! Keeping what a start frees from staying resident.
//!
//! What the lists were read into would otherwise become the buffers of watches and connections. Those
//! are mostly never written, and so cost nothing in fresh memory.

use std::ffi::c_long;

use mimalloc::sys::mi_option_arena_purge_immediate_size as RETURNED_ABOVE_KIB;

const LARGE_KIB: c_long = 128;

/// While it lasts, large blocks go back to the system as they are freed. Later that would cost page
/// faults for every large response.
pub(super) struct Frugality {
    usual_kib: c_long,
}

impl Frugality {
    pub(super) fn begin() -> Self {
        let usual_kib = mimalloc::option_get(RETURNED_ABOVE_KIB);
        mimalloc::option_set(RETURNED_ABOVE_KIB, LARGE_KIB);
        Self { usual_kib }
    }
}

impl Drop for Frugality {
    fn drop(&mut self) {
        mimalloc::collect(true);
        mimalloc::option_set(RETURNED_ABOVE_KIB, self.usual_kib);
    }
}
