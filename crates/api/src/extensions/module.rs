//! A WebAssembly module: where it is, and how it is run.

use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::record::Unreadable;
use crate::{Faults, Severity, url};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Module {
    pub(super) url: Text,
    pub sha256: Text,
    pub image_pull_policy: PullPolicy,
    /// Once the object is read, the name of a Secret in its namespace, or empty.
    pub image_pull_secret: Text,
    pub(super) verification_key: Text,
    pub plugin_config: Map<String, Value>,
    pub plugin_name: Text,
    pub fail_strategy: FailStrategy,
    pub vm_config: Machine,
    #[serde(rename = "type")]
    pub layer: Layer,
    /// Its object's `resourceVersion`, by which an agent knows when to pull again.
    #[serde(skip)]
    pub object_version: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum PullPolicy {
    #[default]
    #[serde(rename = "UNSPECIFIED_POLICY")]
    Unspecified,
    IfNotPresent,
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum FailStrategy {
    #[default]
    #[serde(rename = "FAIL_CLOSE")]
    Close,
    #[serde(rename = "FAIL_OPEN")]
    Open,
    #[serde(rename = "FAIL_RELOAD")]
    Reload,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Layer {
    #[default]
    #[serde(alias = "UNSPECIFIED_PLUGIN_TYPE")]
    Http,
    Network,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub env: Vec<Variable>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    pub name: Text,
    pub value_from: ValueSource,
    pub value: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum ValueSource {
    #[default]
    Inline,
    /// The proxy's own environment.
    Host,
}

pub enum Location<'a> {
    /// A path in the proxy's container.
    File(&'a str),
    /// A URL that the agent downloads.
    Remote(&'a str),
}

impl Module {
    pub fn location(&self) -> Location<'_> {
        match url::split_scheme(&self.url).0.eq_ignore_ascii_case("file") {
            true => Location::File(self.url.strip_prefix("file://").unwrap_or(&self.url)),
            false => Location::Remote(&self.url),
        }
    }

    /// `parent` is the path of what has the module's fields.
    pub(super) fn check(&mut self, parent: &str, faults: &mut Faults) -> Result<(), Unreadable> {
        if let Location::Remote(written) = self.location() {
            let message = "it is neither a URL nor an image's name; the module is not loaded";
            let whole = url::completed(written, "oci");
            self.url = whole.ok_or_else(|| faults.fatal(format!("{parent}.url"), message))?.into();
        }
        let mut warn = |field: &str, message: &str| {
            faults.add(Severity::Warning, format!("{parent}.{field}"), message);
        };
        if !std::mem::take(&mut self.verification_key).is_empty() {
            warn("verificationKey", "it has no effect: as with istiod, no signature is checked");
        }
        let written = self.image_pull_secret.as_str();
        let path = written.strip_prefix("kubernetes://").unwrap_or(written);
        let name = match path.split('/').nth(1) {
            Some(name) => {
                warn("imagePullSecret", "only a Secret in this object's namespace can be meant");
                name
            }
            None => path,
        };
        self.image_pull_secret = name.into();
        Ok(())
    }
}
