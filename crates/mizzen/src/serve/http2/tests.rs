use std::future::pending;
use std::sync::atomic::AtomicUsize;

use h2::client::{self, ResponseFuture, SendRequest};
use http::StatusCode;
use tokio::io::{DuplexStream, duplex};

use super::*;

const MOMENT: Duration = Duration::from_secs(1);

/// Counts the calls that reach it, and answers none.
#[derive(Default)]
struct Calls(AtomicUsize);

impl Handler for Calls {
    async fn answer(self: Arc<Self>, _: Request<Incoming>) -> Response<ResponseBody> {
        self.0.fetch_add(1, Relaxed);
        pending().await
    }

    fn note_content(&self) {}
}

fn start_server(stream: DuplexStream) -> Arc<Calls> {
    let (calls, hour) = (Arc::new(Calls::default()), Duration::from_hours(1));
    let keepalive = Keepalive { interval: hour, wait: hour };
    tokio::spawn(serve(Socket::Open(Box::pin(stream)), keepalive, pending::<()>(), calls.clone()));
    calls
}

/// With the server's end of the connection.
async fn start_client() -> (SendRequest<Bytes>, DuplexStream) {
    let (near, far) = duplex(1 << 20);
    let (client, connection) = client::handshake(near).await.unwrap();
    tokio::spawn(connection);
    (client, far)
}

async fn call(client: &SendRequest<Bytes>, header_bytes: usize) -> ResponseFuture {
    let request = Request::post("http://localhost/").header("notes", "n".repeat(header_bytes));
    let mut client = client.clone().ready().await.unwrap();
    client.send_request(request.body(()).unwrap(), true).unwrap().0
}

#[tokio::test(start_paused = true)]
async fn a_connection_has_a_thousand_calls_at_once() {
    let ((client, far), mut responses) = (start_client().await, Vec::new());
    for _ in 0..1001 {
        responses.push(call(&client, 1).await);
    }
    // They leave before the server has told its limit, or the client would hold the last back.
    sleep(MOMENT).await;
    let calls = start_server(far);
    sleep(MOMENT).await;
    assert_eq!(calls.0.load(Relaxed), 1000);
    let last = timeout(MOMENT, responses.pop().unwrap()).await.unwrap();
    assert_eq!(last.unwrap_err().reason(), Some(Reason::REFUSED_STREAM));
}

#[tokio::test(start_paused = true)]
async fn a_call_has_sixteen_kibibytes_of_headers() {
    let (client, far) = start_client().await;
    let calls = start_server(far);
    // The other headers count too, each with 32 bytes more than its text.
    let _fitting = call(&client, (16 << 10) - 300).await;
    let refusal = timeout(MOMENT, call(&client, 16 << 10).await).await.unwrap().unwrap();
    assert_eq!(refusal.status(), StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE);
    sleep(MOMENT).await;
    assert_eq!(calls.0.load(Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_client_has_thirty_seconds_for_its_handshake() {
    let (_silent, far) = duplex(1 << 10);
    let calls = start_server(far);
    let is_served = || Arc::strong_count(&calls) > 1;
    sleep(Duration::from_secs(29)).await;
    assert!(is_served());
    sleep(Duration::from_secs(2)).await;
    assert!(!is_served());
}
