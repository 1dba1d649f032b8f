#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;

use mizzen_identity::StateFolder;
use mizzen_identity::state_folder::{Error, Problem};

use crate::support::*;

/// Uses everything in the folder, and gives its root and token key.
fn start(path: &Path) -> Result<(String, Vec<u8>), Error> {
    let state = StateFolder::open(path)?;
    state.tokens()?;
    let token_key = fs::read(path.join("token.key")).unwrap();
    Ok((state.root("cluster.local")?.trust().bundle().to_owned(), token_key))
}

#[test]
fn racing_and_later_starts_share_private_keys() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("nested/state");
    let racers = thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| start(&path).unwrap())).map(|racer| racer.join().unwrap())
    });
    let later = start(&path).unwrap();
    assert!(racers.iter().all(|racer| *racer == later));
    assert_eq!(fs::read_to_string(path.join("root-cert.pem")).unwrap(), later.0);

    let mode = |name| path.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [".", "ca.pem", "token.key", "root-cert.pem"].map(mode),
        [0o700, 0o600, 0o600, 0o644]
    );
    assert_eq!(fs::read_dir(&path).unwrap().count(), 3);
}

#[test]
fn a_damaged_file_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    start(&path).unwrap();
    for (name, damage) in [("ca.pem", ""), ("token.key", ""), ("root-cert.pem", &ROOT.certificate)]
    {
        let file = path.join(name);
        let good = fs::read(&file).unwrap();
        fs::write(&file, damage).unwrap();
        assert_eq!(start(&path).unwrap_err().path, file);
        assert_eq!(fs::read_to_string(&file).unwrap(), damage);
        fs::write(&file, good).unwrap();
    }
}

#[test]
fn keys_within_reach_of_others_are_not_used() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    start(&path).unwrap();
    let problem_after = |name, mode| {
        fs::set_permissions(path.join(name), Permissions::from_mode(mode)).unwrap();
        start(&path).unwrap_err().problem
    };
    assert!(matches!(problem_after("ca.pem", 0o640), Problem::KeyExposed));
    assert!(matches!(problem_after(".", 0o777), Problem::FolderExposed));
}
