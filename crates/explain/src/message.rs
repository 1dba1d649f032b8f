//! An HTTP request, as each proxy gets it.

use std::rc::Rc;

use serde_json::{Map, Value};

/// Stands for the text of the token whose claims were given.
pub(crate) const TOKEN: &str = "{jwt}";

/// Whatever is `None` here may be anything.
#[derive(Clone, Default)]
pub(crate) struct Message {
    pub(crate) method: Option<String>,
    pub(crate) authority: String,
    /// With its query. Without one, this stands for every request to its host, whatever its other
    /// headers and its token.
    pub(crate) path: Option<String>,
    pub(crate) claims: Option<Rc<Map<String, Value>>>,
    /// Their names are in lower case.
    pub(crate) headers: Vec<(String, Option<String>)>,
}

impl Message {
    /// Any request at all.
    pub(crate) fn to(authority: &str) -> Self {
        Self { authority: authority.into(), ..Self::default() }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.path.is_none()
    }

    /// Absent if they are not known.
    pub(crate) fn values(&self, name: &str) -> Option<Vec<&str>> {
        match name {
            ":method" => return Some(vec![self.method.as_deref()?]),
            ":path" => return Some(vec![self.path.as_deref()?]),
            ":authority" | "host" => return Some(vec![&self.authority]),
            _ => {}
        }
        let own = self.headers.iter().filter(|(own, _)| own == name);
        let values: Vec<_> = own.map(|(_, value)| value.as_deref()).collect::<Option<_>>()?;
        (!values.is_empty() || !self.is_open()).then_some(values)
    }

    /// Its known values, joined as Envoy joins them.
    pub(crate) fn joined(&self, name: &str) -> Option<String> {
        self.values(name).filter(|values| !values.is_empty()).map(|values| values.join(","))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.headers.iter().any(|(own, _)| own == name)
    }

    pub(crate) fn append(&mut self, name: &str, value: Option<String>) {
        self.headers.push((name.to_ascii_lowercase(), value));
    }

    pub(crate) fn set(&mut self, name: &str, value: Option<String>) {
        self.remove(name);
        self.append(name, value);
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.headers.retain(|(own, _)| !own.eq_ignore_ascii_case(name));
    }

    /// The path, and the query with its `?`.
    pub(crate) fn split_path(&self) -> Option<(&str, &str)> {
        let path = self.path.as_deref()?;
        Some(path.split_at(path.find('?').unwrap_or(path.len())))
    }

    /// The first value of a parameter, undecoded.
    pub(crate) fn parameter(&self, name: &str) -> Option<&str> {
        let pairs = self.split_path()?.1.strip_prefix('?')?.split('&');
        let mut pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    pub(crate) fn host(&self) -> &str {
        match self.authority.rsplit_once(':') {
            Some((host, port)) if !port.contains(']') => host,
            _ => &self.authority,
        }
    }

    pub(crate) fn is_preflight(&self) -> bool {
        self.method.as_deref() == Some("OPTIONS")
            && self.has("origin")
            && self.has("access-control-request-method")
    }

    pub(crate) fn target(&self) -> Option<String> {
        Some(format!("{}{}", self.authority, self.path.as_ref()?))
    }
}
