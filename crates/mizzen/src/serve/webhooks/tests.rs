use futures::{FutureExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use mizzen_api::Installation;
use mizzen_inject::Options;
use mizzen_source::files::Files;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::ResolvesServerCertUsingSni;
use serde_json::json;

use super::*;

const SMALL: usize = 64 << 10;
const LARGE: usize = SMALL + 1;
const MOMENT: Duration = Duration::from_secs(1);

type Piece = Result<Frame<Bytes>, Infallible>;

fn post<B>(body: B) -> Request<B> {
    Request::post("/inject").header(header::CONTENT_TYPE, "application/json").body(body).unwrap()
}

fn spaces(size: usize) -> Request<Full<Bytes>> {
    post(Full::new(Bytes::from(vec![b' '; size])))
}

fn webhooks(injector: Injector) -> Arc<Webhooks> {
    let tls = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
    let (mut registry, stopping) = (Registry::default(), CancellationToken::new());
    Arc::new(Webhooks::new(true, Arc::new(injector), Arc::new(tls), &mut registry, stopping))
}

fn with_go_template() -> Injector {
    let config = json!({"templates": {"sidecar": "spec: {}"}}).to_string();
    let map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "istio-sidecar-injector", "namespace": "istio-system"},
        "data": {"config": config, "values": "{}"},
    });
    let injector = Injector::new(Options::default());
    for update in Files::parse(Installation::default(), "settings", map.to_string().as_bytes()) {
        assert_eq!(injector.apply(&update), [""; 0]);
    }
    injector
}

#[tokio::test]
async fn a_body_has_six_mebibytes_whether_or_not_it_declares_its_size() {
    let intake = Intake::default();
    for (size, expected) in [(6 << 20, Ok(6 << 20)), ((6 << 20) + 1, Err(413))] {
        let piece: Piece = Ok(Frame::data(Bytes::from(vec![b' '; size])));
        let undeclared = post(StreamBody::new(stream::iter([piece])));
        for read in [intake.read(spaces(size)).await, intake.read(undeclared).await] {
            assert_eq!(read.map(|body| body.len()).map_err(|it| it.status.as_u16()), expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_has_thirty_seconds_to_arrive() {
    let intake = Intake::default();
    let mut reading = pin!(intake.read(post(StreamBody::new(stream::pending::<Piece>()))));
    assert!(timeout(Duration::from_secs(29), &mut reading).await.is_err());
    let read = timeout(Duration::from_secs(2), &mut reading).await.unwrap();
    assert_eq!(read.err().map(|refusal| refusal.status), Some(StatusCode::REQUEST_TIMEOUT));
}

#[tokio::test(start_paused = true)]
async fn a_ninth_large_body_waits_and_a_small_one_passes_it() {
    let (intake, mut held) = (Intake::default(), Vec::new());
    for _ in 0..8 {
        held.push(intake.read(spaces(LARGE)).await.ok().unwrap());
    }
    let mut ninth = pin!(intake.read(spaces(LARGE)));
    assert!(timeout(MOMENT, &mut ninth).await.is_err());
    assert!(intake.read(spaces(SMALL)).await.is_ok());
    held.pop();
    assert!(ninth.await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn large_reviews_and_go_templates_wait_for_a_turn_and_others_do_not() {
    let built_in = || Injector::new(Options::default());
    for (injector, size, waits) in
        [(built_in(), SMALL, false), (built_in(), LARGE, true), (with_go_template(), 1, true)]
    {
        let webhooks = webhooks(injector);
        let turns = webhooks.slow_reviews.try_acquire_many(4).unwrap();
        let review = || timeout(MOMENT, webhooks.clone().answer(Hook::Inject, spaces(size)));
        assert_eq!(review().await.is_err(), waits, "{size} bytes");
        drop(turns);
        assert!(review().await.is_ok(), "{size} bytes");
    }
}

#[test]
fn a_slow_review_keeps_its_turn_until_it_is_done_though_its_caller_leaves() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().max_blocking_threads(1).build().unwrap().block_on(async {
        let webhooks = webhooks(Injector::new(Options::default()));
        // While this has the only thread, no review can finish.
        let (release, released) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());
        for left in [3, 2, 1, 0] {
            assert!(webhooks.clone().answer(Hook::Inject, spaces(LARGE)).now_or_never().is_none());
            assert_eq!(webhooks.slow_reviews.available_permits(), left);
        }
        drop(release);
        assert!(webhooks.slow_reviews.acquire_many(4).await.is_ok());
    });
}
