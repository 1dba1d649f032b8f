//! Secrets in watched files are held only while they are wanted.

use std::fs;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use mizzen_api::secret::{Flaw, Secret};
use mizzen_api::{Installation, Kind, Object, Update};
use mizzen_source::cluster::Wanted;
use mizzen_source::files::{self, Files};
use parking_lot::Mutex;
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::support::State;

/// With its key.
fn secret(name: &str) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    let (certificate, key) =
        (CertificateParams::default().self_signed(&key).unwrap().pem(), key.serialize_pem());
    let entries = json!({"tls.crt": certificate, "tls.key": key});
    let head = "apiVersion: v1\nkind: Secret\nmetadata:";
    (format!("{head} {{name: {name}, namespace: shop}}\nstringData: {entries}\n---\n"), key)
}

fn wanted(names: &[&str]) -> Wanted {
    let key = |name: &&str| Installation::default().key("shop".into(), (*name).into());
    names.iter().map(|name| key(name).of_kind(Kind::Secret)).collect()
}

fn load(content: &str) -> (NamedTempFile, Files, Vec<Update>) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    let (files, initial) =
        Files::load_sparing(Installation::default(), vec![file.path().into()]).unwrap();
    (file, files, initial)
}

impl State {
    fn secret(&self, name: &str) -> &Arc<Secret> {
        match &self.records[name].object {
            Some(Object::Secret(secret)) => secret,
            other => panic!("{other:?}"),
        }
    }

    fn has_key(&self, name: &str, key: &str) -> bool {
        self.secret(name).key_pair.as_ref().is_ok_and(|pair| pair.key.expose() == key.as_bytes())
    }
}

#[test]
fn a_secret_is_held_from_when_it_is_wanted_until_it_no_longer_is() {
    let [(site, key), (other, _)] = ["site", "other"].map(secret);
    let (_file, mut files, initial) = load(&(other + &site));
    let state = State::default().after(initial);
    assert_eq!(state.served(), [""; 0]);

    let state = state.after(files.want(wanted(&["site", "none"])));
    assert_eq!(state.served(), ["none", "site"]);
    assert_eq!(state.secret("none").key_pair, Err(Flaw::Missing));
    assert!(state.has_key("site", &key));

    let held: Weak<Secret> = Arc::downgrade(state.secret("site"));
    let state = state.after(files.want(wanted(&[])));
    assert_eq!((state.served().len(), held.strong_count()), (0, 0));
}

#[test]
fn a_file_that_has_broken_elsewhere_still_gives_its_secret() {
    let (site, key) = secret("site");
    let (file, mut files, _) = load(&site);
    fs::write(&file, format!("kind: [\n---\n{site}")).unwrap();
    assert!(State::default().after(files.want(wanted(&["site"]))).has_key("site", &key));
}

#[test]
fn an_edit_brings_only_the_secrets_that_are_wanted() {
    let (file, mut files, initial) = load(&secret("site").0);
    let mut state = State::default().after(files.want(wanted(&["site", "late"])));
    let (sender, batches) = mpsc::channel();
    let sink = move |batch| sender.send(batch).is_ok();
    std::thread::spawn(move || files::watch(&Mutex::new(files), initial, sink));
    // The initial lists come once the watch has begun.
    batches.recv().unwrap();

    let [(site, key), (late, late_key), (other, _)] = ["site", "late", "other"].map(secret);
    fs::write(&file, site + &late + &other).unwrap();
    while !state.has_key("site", &key) {
        state = state.after(batches.recv_timeout(Duration::from_secs(60)).unwrap());
    }
    assert!(state.has_key("late", &late_key));
    assert_eq!(state.served(), ["late", "site"]);
}
