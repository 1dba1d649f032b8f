//! Percentages of requests as Envoy's fractions.

use mizzen_api::networking::Percentage;
use mizzen_wire::envoy::config::core::v3::RuntimeFractionalPercent;
use mizzen_wire::envoy::r#type::v3::FractionalPercent;
use mizzen_wire::envoy::r#type::v3::fractional_percent::DenominatorType;

pub(super) fn whole(percent: u32) -> FractionalPercent {
    FractionalPercent { numerator: percent, denominator: DenominatorType::Hundred.into() }
}

pub(super) fn fine(percentage: Percentage) -> FractionalPercent {
    // Through a wider type, so that a value out of range wraps as it does in istiod.
    let millionths = (percentage.value.get() * 10_000.0) as i64 as u32;
    FractionalPercent { numerator: millionths, denominator: DenominatorType::Million.into() }
}

/// One that no runtime key overrides.
pub(super) fn fixed(share: FractionalPercent) -> RuntimeFractionalPercent {
    RuntimeFractionalPercent { default_value: Some(share), runtime_key: String::new() }
}
