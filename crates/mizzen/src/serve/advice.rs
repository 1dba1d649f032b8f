//! What to try next, for someone who has just started Mizzen on files.

use std::net::SocketAddr;

use mizzen_identity::StateFolder;

use super::Arguments;
use crate::cli::shell_word;

/// Each is absent if it is not served.
pub(super) struct Addresses {
    pub(super) plain: Option<SocketAddr>,
    pub(super) secure: Option<SocketAddr>,
    pub(super) web: Option<SocketAddr>,
}

pub(super) fn text(arguments: &Arguments, folder: &StateFolder, addresses: Addresses) -> String {
    let program = std::env::args_os()
        .next()
        .map_or_else(|| "mizzen".to_owned(), |path| shell_word(path.as_ref()));
    let files: String =
        arguments.config.iter().map(|path| format!(" -f {}", shell_word(path))).collect();
    let mut advice = format!(
        "\nMizzen is serving your files, and follows edits to them. In another terminal, try:\n\n  # See what a ztunnel is sent\n  {program} render --ztunnel any-node{files}\n"
    );
    if let Some(address) = addresses.plain {
        advice += &format!(
            "\n  # Fetch it over xDS as a ztunnel would, and check it against the files\n  {program} compare --against {address}{files}\n"
        );
    }
    if let Some(address) = addresses.secure {
        let (root, state) = (shell_word(&folder.root_cert_path()), arguments.state.as_flag());
        advice += &format!(
            "\n  # Make a token for a real ztunnel, which connects to https://{address}\n  # and trusts {root}\n  {program} token NAMESPACE/ACCOUNT{state} > token\n"
        );
    }
    if let Some(address) = addresses.web {
        advice += &format!("\nOr look around at http://localhost:{}/ui\n", address.port());
    }
    advice + "\nPress Ctrl-C to stop.\n\n"
}
