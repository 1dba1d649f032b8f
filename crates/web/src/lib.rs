//! The read-only web page of a running control plane, and its record of pushes.
//!
//! Pages are HTML with links and forms, and no script. maud escapes all that is put into them.

mod diagnostics;
mod explain;
mod history;
mod layout;
mod listing;
mod map;
mod overview;
mod proxies;
mod pushes;
mod query;
mod services;
mod verdicts;

use mizzen_api::ObjectRef;
use mizzen_inspect::standing::ProxyStanding;
use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;

pub use self::history::{History, Push};
use self::query::Query;

pub const HTML: &str = "text/html; charset=utf-8";
/// Even text that escaped escaping could run nothing, load nothing and send nothing elsewhere.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; \
     form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The running control plane. Its methods may block, and give nothing once it is stopping.
pub trait Server {
    fn settings(&self) -> &Settings;
    fn replica(&self) -> &str;
    /// No change is committed while `read` runs, so it must do little more than copy.
    fn read<T: Send + 'static>(&self, read: fn(&Pipeline) -> T) -> Option<T>;
    fn proxies(&self) -> Option<Vec<ProxyStanding>>;
    /// The newest first.
    fn pushes(&self) -> Vec<Push>;
    /// The file and line of an object that came from one.
    fn locate(&self, object: &ObjectRef) -> Option<String>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Page {
    Overview,
    Services,
    Proxies,
    Diagnostics,
    Pushes,
    Map,
    Explain,
}

impl Page {
    const ALL: [Self; 7] = [
        Self::Overview,
        Self::Services,
        Self::Proxies,
        Self::Diagnostics,
        Self::Pushes,
        Self::Map,
        Self::Explain,
    ];

    pub fn at(path: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|page| page.path() == path.trim_end_matches('/'))
    }

    fn path(self) -> &'static str {
        match self {
            Self::Overview => "/ui",
            Self::Services => "/ui/services",
            Self::Proxies => "/ui/proxies",
            Self::Diagnostics => "/ui/diagnostics",
            Self::Pushes => "/ui/pushes",
            Self::Map => "/ui/map",
            Self::Explain => "/ui/explain",
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Services => "Services",
            Self::Proxies => "Proxies",
            Self::Diagnostics => "Diagnostics",
            Self::Pushes => "Pushes",
            Self::Map => "Map",
            Self::Explain => "Explain",
        }
    }

    /// Such a view takes far more time and memory than the others.
    pub fn copies_graph(self) -> bool {
        matches!(self, Self::Map | Self::Explain)
    }

    pub fn render(self, server: &impl Server, query: &str) -> Option<String> {
        let query = Query::parse(self, query);
        let content = match self {
            Self::Overview => overview::page(server)?,
            Self::Services => services::page(server, &query)?,
            Self::Proxies => proxies::page(server, &query)?,
            Self::Diagnostics => diagnostics::page(server, &query)?,
            Self::Pushes => pushes::page(server, &query),
            Self::Map => map::page(server, &query)?,
            Self::Explain => explain::page(server, &query)?,
        };
        Some(layout::frame(self, server.replica(), &content).into_string())
    }
}

/// The content type and the text of a file that pages link to.
pub fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    match path {
        layout::STYLE => Some(("text/css; charset=utf-8", include_str!("../assets/style.css"))),
        layout::ICON => Some(("image/svg+xml", include_str!("../assets/icon.svg"))),
        _ => None,
    }
}

/// A graph of the server's present objects that is the caller's own. Proxies can be connected to it
/// without delaying a commit or causing a push.
fn copy_of_graph(server: &impl Server) -> Option<Pipeline> {
    let updates = server.read(mizzen_explain::inputs_of)?;
    let mut pipeline = Pipeline::new(server.settings());
    pipeline.apply(updates);
    Some(pipeline)
}
