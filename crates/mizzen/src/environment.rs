//! istiod's environment variables: reading those that are honoured, and noticing the rest.

mod variables;

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mizzen_api::Percent;
use mizzen_api::names::parse_bool;

pub(crate) use self::variables::support_of;
use crate::support::Gap;

static VARIABLES: OnceLock<BTreeMap<String, String>> = OnceLock::new();

fn variables() -> &'static BTreeMap<String, String> {
    VARIABLES.get_or_init(|| {
        let readable = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
        };
        std::env::vars_os().filter_map(readable).collect()
    })
}

/// Has these read in place of the process's own, so that they mean just what they would to `serve`.
pub(crate) fn adopt(variables: BTreeMap<String, String>) -> Result<()> {
    ensure!(VARIABLES.set(variables).is_ok(), "the environment has been read already");
    Ok(())
}

pub(crate) fn text(name: &str) -> Option<String> {
    variables().get(name).filter(|value| !value.is_empty()).cloned()
}

/// Whether it is set to nothing, which turns off a few things that are on by default.
pub(crate) fn is_blank(name: &str) -> bool {
    variables().get(name).is_some_and(String::is_empty)
}

pub(crate) fn list(name: &str) -> Vec<String> {
    let items = text(name).unwrap_or_default();
    items.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

pub(crate) fn flag(name: &str, default: bool) -> Result<bool> {
    text(name).map_or(Ok(default), |value| {
        parse_bool(&value).with_context(|| format!("{name}: {value:?} is not true or false"))
    })
}

pub(crate) fn percent(name: &str, default: Percent) -> Result<Percent> {
    text(name).map_or(Ok(default), |value| {
        let number = value.parse().ok().filter(|number| (0.0..=100.0).contains(number));
        number.map(Percent::new).with_context(|| format!("{name}: {value:?} is not from 0 to 100"))
    })
}

pub(crate) fn parsed<T: std::str::FromStr>(name: &str, default: T) -> Result<T> {
    text(name).map_or(Ok(default), |value| {
        value.parse().ok().with_context(|| format!("{name}: {value:?} is not valid"))
    })
}

pub(crate) fn duration(name: &str, default: Duration) -> Result<Duration> {
    text(name).map_or(Ok(default), |value| {
        humantime::parse_duration(&value).with_context(|| format!("{name}: {value:?}"))
    })
}

/// The variables of istiod's that are set and would not have their effect.
pub(crate) fn gaps() -> Vec<Gap> {
    let gap = |(name, value): (&String, &String)| support_of(name)?.gap(name, value);
    variables().iter().filter(|(_, value)| !value.is_empty()).filter_map(gap).collect()
}
