//! Messages inside other messages.

use prost::{Message, Name};

use crate::google::protobuf::{Any, BoolValue, Duration, UInt32Value, UInt64Value};

pub fn pack<M: Message + Name>(message: &M) -> Any {
    Any { type_url: M::type_url(), value: message.encode_to_vec().into() }
}

impl From<std::time::Duration> for Duration {
    fn from(duration: std::time::Duration) -> Self {
        Self {
            seconds: duration.as_secs().try_into().unwrap_or(i64::MAX),
            nanos: duration.subsec_nanos() as i32,
        }
    }
}

macro_rules! wrappers {
    ($($wrapper:ident($type:ty)),*) => {
        $(impl From<$type> for $wrapper {
            fn from(value: $type) -> Self {
                Self { value }
            }
        })*
    };
}

wrappers!(BoolValue(bool), UInt32Value(u32), UInt64Value(u64));
