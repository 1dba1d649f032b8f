//! Fetching the keys that RequestAuthentications name, as the environment configures it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use mizzen_api::Update;
use mizzen_api::address::parse_range;
use mizzen_api::security::KeySource;
use mizzen_mesh::policies::KeyFetcher;
use mizzen_source::keys::{AddressFilter, FetchSettings, Fetcher, Wanted};
use mizzen_translate::Pipeline;

use crate::environment;

pub(crate) fn who_fetches() -> Result<KeyFetcher> {
    const NAME: &str = "PILOT_JWT_ENABLE_REMOTE_JWKS";
    Ok(match environment::text(NAME).as_deref() {
        None | Some("istiod" | "false") => KeyFetcher::ControlPlane,
        Some("hybrid" | "true") => KeyFetcher::Either,
        Some("envoy") => KeyFetcher::Proxies,
        Some(other) => bail!("{NAME}: {other:?} is not istiod, hybrid or envoy"),
    })
}

pub(crate) fn fetcher() -> Result<Fetcher> {
    const INTERVAL: &str = "PILOT_JWT_PUB_KEY_REFRESH_INTERVAL";
    let ranges = |name: &str| -> Result<_> {
        let parse = |range: &String| {
            parse_range(range).with_context(|| format!("{name}: {range:?} is not a CIDR range"))
        };
        environment::list(name).iter().map(parse).collect()
    };
    let defaults = FetchSettings::default();
    let refresh_interval = environment::duration(INTERVAL, defaults.refresh_interval)?;
    ensure!(refresh_interval > Duration::ZERO, "{INTERVAL} must be more than zero");
    let addresses = AddressFilter {
        allowed: ranges("ALLOWED_CIDRS_IN_JWKS_URIS")?,
        blocked: ranges("BLOCKED_CIDRS_IN_JWKS_URIS")?,
    };
    Ok(Fetcher::new(FetchSettings { addresses, refresh_interval, ..defaults }))
}

pub(crate) fn untried(Pipeline { graph, mesh, .. }: &Pipeline) -> Wanted {
    let view = graph.view();
    let mut wanted = view.all(mesh.policies.wanted_keys);
    wanted.retain(|(source, _)| view.get(mesh.inputs.fetched_keys.collection(), source).is_none());
    wanted.into_iter().map(|(source, &timeout)| (source.clone(), timeout)).collect()
}

/// Has the next [`fetch_once`] fetch every key set again.
pub(crate) fn forget(pipeline: &mut Pipeline) {
    let fetched = pipeline.graph.view().all(pipeline.mesh.inputs.fetched_keys.collection());
    let forgotten =
        |(source, _): (&KeySource, _)| Update::Keys { source: source.clone(), fetched: None };
    let updates = Vec::from_iter(fetched.into_iter().map(forgotten));
    pipeline.apply(updates);
}

/// Makes one attempt at each wanted key set that has had none.
pub(crate) async fn fetch_once(pipeline: &mut Pipeline) -> Result<()> {
    let updates = fetcher()?.snapshot(untried(pipeline)).await;
    pipeline.apply(updates);
    Ok(())
}
