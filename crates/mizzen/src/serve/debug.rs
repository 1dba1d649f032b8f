//! What istioctl and Kiali ask: the pages under `/debug`. Every answer is worked out when it is
//! asked for.

mod access;
mod config_dump;
mod connections;
mod on_call;
mod over_xds;
mod patches;
mod registry;
mod rollout;
mod standing;
mod store;
mod web;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use mizzen_mesh::Settings;
use mizzen_source::remotes::{Remotes, Standing, State};
use mizzen_wire::{Resource, type_url};
use mizzen_xds::{Connection, Hub};
use serde::Serialize;
use tokio::sync::Semaphore;

pub(super) use self::access::is_local;
use self::access::{Access, Viewer};
pub(super) use self::on_call::put;
pub(super) use self::store::Store;
pub(super) use self::web::WebPage;
use super::arrivals::id_of_stream;
use super::engine::Engine;
use crate::live::Statusz;
use crate::{ambientz, environment};

const PAGES: [&str; 18] = [
    "adsz",
    "ambientz",
    "clusterz",
    "config_dump",
    "connections",
    "diagnosticz",
    "ecdsz",
    "edsz",
    "inject",
    "logz",
    "mesh",
    "ndsz",
    "networkz",
    "patchz",
    "registryz",
    "statusz",
    "syncz",
    "waitz",
];

/// Why there is no answer.
#[derive(Debug, PartialEq)]
pub(super) struct Refusal(pub(super) StatusCode, pub(super) &'static str);

impl Refusal {
    pub(super) const FORBIDDEN: Self = Self(StatusCode::FORBIDDEN, "this is not open to you");
    pub(super) const NOT_READY: Self = Self(StatusCode::SERVICE_UNAVAILABLE, "not ready");
    const FAILED: Self = Self(StatusCode::INTERNAL_SERVER_ERROR, "the answer could not be written");
    // istioctl looks for the words of these three, to know what to try next.
    pub(super) const NO_PAGE: Self = Self(StatusCode::NOT_FOUND, "404 page not found");
    const NO_PROXY_ID: Self =
        Self(StatusCode::BAD_REQUEST, "You must provide a proxyID in the query string");
    const NOT_CONNECTED: Self = Self(
        StatusCode::NOT_FOUND,
        "Proxy not connected to this Pilot instance. It may be connected to another instance.",
    );

    fn failure(error: impl std::fmt::Display) -> Self {
        tracing::error!(%error, "cannot write a debug answer");
        Self::FAILED
    }
}

pub(super) struct DebugPages {
    pub(super) access: Access,
    settings: Settings,
    engine: Engine,
    hub: Arc<Hub>,
    store: Store,
    remotes: Remotes,
    /// One answer is written at a time, so that asking cannot starve the proxies.
    turn: Arc<Semaphore>,
}

struct Query(HashMap<String, String>);

impl Query {
    fn parse(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn write(&self, page: &impl Serialize) -> Result<Bytes, Refusal> {
        let text = match self.get("pretty") {
            Some(_) => serde_json::to_vec_pretty(page),
            None => serde_json::to_vec(page),
        };
        text.map(Bytes::from).map_err(Refusal::failure)
    }
}

impl DebugPages {
    pub(super) fn new(
        settings: &Settings,
        engine: Engine,
        hub: Arc<Hub>,
        store: Store,
        remotes: Remotes,
    ) -> Self {
        let access = Access::new(&settings.installation, engine.clone());
        Self {
            access,
            settings: settings.clone(),
            engine,
            hub,
            store,
            remotes,
            turn: Arc::new(Semaphore::new(1)),
        }
    }

    pub(super) async fn page(
        &self,
        viewer: Viewer,
        page: &str,
        query: &str,
    ) -> Result<Bytes, Refusal> {
        viewer.may_open(page)?;
        let query = Query::parse(query);
        let (hub, settings) = (self.hub.clone(), self.settings.clone());
        match page {
            "list" => query.write(&PAGES),
            "clusterz" => {
                let (id, secret) = (settings.installation.cluster.to_string(), String::new());
                let local = Standing { id, secret, state: State::Synced, problem: None };
                query.write(&[vec![local], self.remotes.standings()].concat())
            }
            "inject" => query.write(&self.engine.injector.templates()),
            "mesh" => {
                query.write(&self.read(move |it| registry::mesh_config(it, &settings)).await?)
            }
            "networkz" => query.write(&self.read(registry::gateways).await?),
            "diagnosticz" => query.write(&self.read(on_call::diagnostics).await?),
            on_call::LEVELS_PAGE => query.write(&on_call::levels()?),
            "patchz" => query.write(&self.read(patches::counts).await?),
            "statusz" => {
                let clusters = viewer.may_open("clusterz").map(|()| self.remotes.standings());
                let (proxies, clusters) =
                    (self.standings(&viewer).await?, clusters.unwrap_or_default());
                query.write(&Statusz { proxies, clusters })
            }
            "waitz" => query.write(&self.rollout(&query).await?),
            "registryz" => {
                let services = self.read(registry::Services::of).await?;
                self.in_turn(move || query.write(&services.describe(&settings))).await
            }
            "ambientz" => {
                let page = move || {
                    let [addresses, policies] =
                        [type_url::ADDRESS, type_url::AUTHORIZATION].map(|url| hub.published(url));
                    query.write(&ambientz::write(&addresses, &policies).map_err(Refusal::failure)?)
                };
                self.in_turn(page).await
            }
            "syncz" | "adsz" | "connections" => {
                let mut listed = match query.get("proxyID") {
                    Some(id) => vec![self.find(&viewer, id)?],
                    None => self.visible(&viewer),
                };
                let namespace = query.get("namespace").filter(|name| !name.is_empty());
                listed.retain(|it| namespace.is_none_or(|name| it.profile.namespace == name));
                // The names that every proxy holds would be many times the size of the process.
                let has_names = query.get("proxyID").is_some();
                let is_syncz = page == "syncz";
                let page = move || match is_syncz {
                    true => query.write(&connections::syncz(&listed)),
                    false => query.write(&connections::adsz(&listed, has_names.then_some(&*hub))),
                };
                self.in_turn(page).await
            }
            "config_dump" | "ecdsz" | "edsz" | "ndsz" => {
                let proxy = self.find(&viewer, query.get("proxyID").unwrap_or_default())?;
                let types = page.strip_suffix('z').or(query.get("types")).map(str::to_owned);
                let extensions = self.extensions(&proxy).await?;
                let page = move || {
                    let has_endpoints = query.get("include_eds").is_some();
                    let configs =
                        config_dump::of(&hub, &proxy, &extensions, types.as_deref(), has_endpoints);
                    query.write(&config_dump::Page(configs))
                };
                self.in_turn(page).await
            }
            _ => Err(Refusal::NO_PAGE),
        }
    }

    fn visible(&self, viewer: &Viewer) -> Vec<Arc<Connection>> {
        let mut connections = self.hub.connections();
        connections.retain(|connection| viewer.sees(&connection.profile.namespace));
        connections
    }

    /// By its name or the ID of its connection, never a part of either. A pod may have several
    /// streams, such as its agent's, and the one with the most types is its proxy's.
    fn find(&self, viewer: &Viewer, id: &str) -> Result<Arc<Connection>, Refusal> {
        if id.is_empty() {
            return Err(Refusal::NO_PROXY_ID);
        }
        let candidates = self
            .visible(viewer)
            .into_iter()
            .filter(|it| it.name == id || connections::id(it) == id);
        candidates.max_by_key(|it| it.progress().len()).ok_or(Refusal::NOT_CONNECTED)
    }

    /// The extension configs that its listeners name, without their pull secrets.
    async fn extensions(&self, proxy: &Arc<Connection>) -> Result<Vec<Resource>, Refusal> {
        if proxy.progress().iter().all(|it| it.type_url != type_url::EXTENSION_CONFIG) {
            return Ok(Vec::new());
        }
        let (listeners, proxy) = (self.hub.intended_for(proxy, type_url::LISTENER), proxy.clone());
        let shown = self.read(move |pipeline| {
            let (view, id) = (pipeline.graph.view(), id_of_stream(pipeline, &proxy)?);
            let shown = pipeline.envoy.ecds.shown(&view, id, &Vec::from_iter(&listeners));
            Some(shown.into_iter().cloned().collect())
        });
        Ok(shown.await?.unwrap_or_default())
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mizzen_translate::Pipeline) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        self.engine.query(read).await.ok_or(Refusal::NOT_READY)
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        in_turn(&self.turn, work).await
    }
}

async fn in_turn<T: Send + 'static>(
    turn: &Arc<Semaphore>,
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    // The work keeps the turn, since it goes on even if whoever asked has left.
    let turn = turn.clone().acquire_owned().await.map_err(Refusal::failure)?;
    let done = tokio::task::spawn_blocking(move || (work(), turn));
    done.await.map_err(Refusal::failure)?.0
}

fn replica_name() -> String {
    let name = environment::text("POD_NAME").or_else(|| environment::text("HOSTNAME"));
    name.map_or_else(|| "mizzen".to_owned(), |name| name.to_string())
}
