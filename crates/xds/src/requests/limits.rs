//! What requests may hold, and how much memory all that are being read may take.

use std::time::Duration;

use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tonic::Status;

use super::Protocol;

/// Of a request, and of the names of a subscription. Enough for those of some 800,000 workloads.
pub(super) const MOST_BYTES: usize = 64 << 20;
const MOST_NAMES: usize = 1_000_000;
/// Of all that is not names. Decoded, a node can be a hundred times as large.
const MOST_OTHER_BYTES: usize = 2 << 20;

const LARGE_BYTES: usize = 16 << 10;
/// How many bytes of large requests are read at one time, over all streams.
const BUDGET_BYTES: usize = 8 << 20;
/// After this a request goes ahead over budget, so that slow senders cannot shut others out.
const LONGEST_QUEUE: Duration = Duration::from_secs(10);
const HUGE_BYTES: usize = 1 << 20;
/// How many bytes of huge requests may be over budget. One that finds no room is refused.
const OVERDRAFT_BYTES: usize = 4 * MOST_BYTES;

pub(crate) struct Budget {
    usual: Semaphore,
    overdraft: Semaphore,
}

impl Default for Budget {
    fn default() -> Self {
        Self { usual: Semaphore::new(BUDGET_BYTES), overdraft: Semaphore::new(OVERDRAFT_BYTES) }
    }
}

impl Budget {
    pub(super) async fn share(&self, size: usize) -> Result<Option<SemaphorePermit<'_>>, Status> {
        if size < LARGE_BYTES {
            return Ok(None);
        }
        match timeout(LONGEST_QUEUE, self.usual.acquire_many(size.min(BUDGET_BYTES) as u32)).await {
            Ok(share) => Ok(share.ok()),
            Err(_) if size < HUGE_BYTES => Ok(None),
            Err(_) => (self.overdraft.try_acquire_many(size as u32).map(Some))
                .map_err(|_| Status::unavailable("too many large requests are being read")),
        }
    }
}

/// Refuses a request that would be many times larger once decoded. What is malformed is left for
/// the decoder to report.
pub(super) fn check_encoded(protocol: Protocol, mut rest: &[u8]) -> Result<(), Status> {
    // The numbers of the fields that hold names.
    let lists = if protocol == Protocol::Delta { 3..=5 } else { 3..=3 };
    if rest.len() <= HUGE_BYTES {
        return Ok(());
    }
    let (mut counts, mut other_bytes) = ([0; 6], 0);
    while let (size, Ok((number, wire_type))) = (rest.len(), decode_key(&mut rest)) {
        if skip_field(wire_type, number, &mut rest, DecodeContext::default()).is_err() {
            break;
        }
        if lists.contains(&number) && wire_type == WireType::LengthDelimited {
            counts[number as usize] += 1;
            check_names(counts[number as usize], 0)?;
        } else {
            other_bytes += size - rest.len();
        }
        if other_bytes > MOST_OTHER_BYTES {
            return Err(Status::resource_exhausted(format!(
                "apart from names, a request has at most {MOST_OTHER_BYTES} bytes"
            )));
        }
    }
    Ok(())
}

pub(crate) fn check_names(count: usize, bytes: usize) -> Result<(), Status> {
    if count > MOST_NAMES || bytes > MOST_BYTES {
        return Err(Status::resource_exhausted(format!(
            "a subscription has at most {MOST_NAMES} names, of {MOST_BYTES} bytes in all"
        )));
    }
    Ok(())
}
