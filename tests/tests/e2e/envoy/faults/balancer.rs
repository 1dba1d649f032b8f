//! What a Service is to the replicas, except that it also tries those that are not ready.

use anyhow::Result;
use mizzen_testbed::control_plane::{PLAINTEXT_PORT, TLS_PORT};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};

/// Passes the usual ports on, for as long as the bed lasts, to those at one of `offsets`.
pub(super) async fn start(mut offsets: [u16; 2]) -> Result<()> {
    for port in [PLAINTEXT_PORT, TLS_PORT] {
        let listener = TcpListener::bind(("0.0.0.0", port)).await?;
        tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                offsets.reverse();
                tokio::spawn(pass_on(caller, offsets.map(|offset| port + offset)));
            }
        });
    }
    Ok(())
}

async fn pass_on(mut caller: TcpStream, ports: [u16; 2]) -> Result<()> {
    for port in ports {
        if let Ok(mut replica) = TcpStream::connect(("127.0.0.1", port)).await {
            [&caller, &replica].into_iter().try_for_each(|it| it.set_nodelay(true))?;
            copy_bidirectional(&mut caller, &mut replica).await?;
            break;
        }
    }
    Ok(())
}
