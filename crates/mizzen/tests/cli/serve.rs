//! The first thing that a new user runs.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{KilledOnDrop, command, mizzen, workspace};

#[test]
fn the_example_is_served_with_advice_that_works_until_it_is_interrupted() {
    // One command of the advice writes a file. The spaces try its quoting.
    let folder = tempfile::Builder::new().prefix("my mesh ").tempdir().unwrap();
    let ports = "--grpcAddr :0 --secureGRPCAddr :0 --httpAddr :0 --monitoringAddr :0";
    let mut serve = mizzen(&format!("serve {ports} --config"));
    serve
        .arg(workspace().join("examples/shop"))
        .arg("--state-dir")
        .arg(folder.path().join("state"));
    let mut server =
        KilledOnDrop(serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());

    let mut printed = BufReader::new(server.0.stdout.take().unwrap());
    let advice = (&mut printed).lines().map(Result::unwrap);
    let advice = Vec::from_iter(advice.take_while(|line| !line.contains("Ctrl-C")));
    let is_command = |line: &&String| line.starts_with("  ") && !line.starts_with("  #");
    let results = String::from_iter(advice.iter().filter(is_command).map(|line| {
        let output = command("/bin/sh").args(["-c", line]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }));
    assert!(results.contains("orders.shop.svc.cluster.local"), "{advice:#?}");
    assert!(results.contains("resources compared: 0 differences"), "{advice:#?}");

    let client = r#"{"id": "sidecar~10.9.9.9~c.shop~shop.svc.cluster.local", "metadata": {"GENERATOR": "grpc"}}"#;
    std::fs::write(folder.path().join("client.json"), client).unwrap();
    let compare = advice.iter().find(|line| line.contains(" compare ")).unwrap();
    for proxies in [
        "--proxy shop/storefront --proxy shop/orders --node client.json",
        "--all-proxies --ztunnel any",
    ] {
        let line = format!("{compare} {proxies}");
        let output = command("/bin/sh").args(["-c", &line]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{proxies}: {output:?}");
    }
    assert_ne!(folder.path().join("token").metadata().unwrap().len(), 0);

    kill(Pid::from_raw(server.0.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(server.0.wait().unwrap().code(), Some(0));
}
