//! Cutting a long list into parts that are built apart, so that a change costs only its own part.

pub(crate) const SHARDS: u8 = 32;

/// The same on every replica and in every release, since it can decide the order of bytes.
pub(crate) fn shard_of(name: &str) -> u8 {
    let hash =
        name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    (hash % u32::from(SHARDS)) as u8
}
