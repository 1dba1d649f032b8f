//! A mesh from YAML, and questions about it.

use mizzen_api::Kind;
use mizzen_explain::{Error, Explanation, Request};
use mizzen_mesh::Settings;
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;

pub(crate) const SHOP: &str = include_str!("shop.yaml");

pub(crate) struct Mesh {
    pub(crate) pipeline: Pipeline,
    pub(crate) settings: Settings,
}

impl Mesh {
    pub(crate) fn of(documents: &[&str]) -> Self {
        let settings = Settings { ambient: true, derives_endpoints: true, ..Settings::default() };
        let (mut pipeline, text) = (Pipeline::new(&settings), documents.join("\n---\n"));
        pipeline.apply(Files::parse(settings.installation.clone(), "mesh.yaml", text.as_bytes()));
        Self { pipeline, settings }
    }

    pub(crate) fn ask(&mut self, request: &Request) -> Result<Explanation, Error> {
        mizzen_explain::explain(&mut self.pipeline, &self.settings, request)
    }

    pub(crate) fn text(&mut self, from: &str, url: &str) -> String {
        self.ask(&request(from, url)).unwrap().to_string()
    }

    /// The lines from the last verdict on.
    pub(crate) fn ending(&mut self, from: &str, url: &str) -> String {
        ending(&self.ask(&request(from, url)).unwrap())
    }
}

pub(crate) fn ending(explanation: &Explanation) -> String {
    explanation.to_string().trim_end().rsplit("\n\n").next().unwrap().into()
}

pub(crate) fn request(from: &str, url: &str) -> Request {
    Request { from: from.into(), url: url.into(), ..Request::default() }
}

/// In `shop`.
pub(crate) fn object(kind: Kind, name: &str, spec: &str) -> String {
    let info = kind.info();
    let version = format!("{}/{}", info.group, info.versions[0]);
    let head = format!("apiVersion: {}, kind: {}", version.trim_start_matches('/'), info.name);
    format!("{{{head}, metadata: {{name: {name}, namespace: shop}}, spec: {{{spec}}}}}")
}

pub(crate) fn policy(name: &str, spec: &str) -> String {
    object(
        Kind::AuthorizationPolicy,
        name,
        &format!("selector: {{matchLabels: {{app: web}}}}, {spec}"),
    )
}

pub(crate) fn mesh_config(settings: &str) -> String {
    let metadata = "metadata: {name: istio, namespace: istio-system}";
    format!("{{apiVersion: v1, kind: ConfigMap, {metadata}, data: {{mesh: \"{settings}\"}}}}")
}
