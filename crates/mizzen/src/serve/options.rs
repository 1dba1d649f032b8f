//! What the environment says to the parts of `serve`. It is read before any source starts, so that
//! a bad value fails at once. A part that will not run has its variables left unread.

use anyhow::Result;
use mizzen_mesh::Settings;

use super::{Arguments, health, security, writers};
use crate::environment::flag;

pub(super) struct Options {
    pub(super) sends_roots: bool,
    pub(super) injects: bool,
    pub(super) health: health::Options,
    pub(super) security: security::Options,
    /// Absent if nothing is to be written to a cluster.
    pub(super) writers: Option<writers::Options>,
}

impl Options {
    pub(super) fn read(arguments: &Arguments, settings: &Settings) -> Result<Self> {
        let security = security::Options::read(arguments, &settings.installation)?;
        let writes = !arguments.serves_files() && !arguments.read_only;
        let writers = writes.then(|| writers::Options::read(arguments, settings, security.is_ca()));
        Ok(Self {
            sends_roots: flag("ISTIO_MULTIROOT_MESH", false)?,
            injects: flag("INJECT_ENABLED", true)?,
            health: health::Options::read()?,
            security,
            writers: writers.transpose()?,
        })
    }
}
