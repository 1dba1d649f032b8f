//! Edits, as the real watcher sees them.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use mizzen_api::{Installation, Update};
use mizzen_source::files::{self, Files};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::support::{State, service};

const DEADLINE: Duration = Duration::from_secs(60);

struct Watched {
    folder: TempDir,
    batches: Receiver<Vec<Update>>,
    state: State,
}

fn services(names: &[&str]) -> String {
    Vec::from_iter(names.iter().map(|name| service(name))).join("---\n")
}

impl Watched {
    fn start(folder: TempDir, root: &str) -> Self {
        let roots = vec![folder.path().join(root)];
        let (files, initial) = Files::load(Installation::default(), roots).unwrap();
        let (sender, batches) = mpsc::channel();
        let sink = move |batch| sender.send(batch).is_ok();
        std::thread::spawn(move || files::watch(&Mutex::new(files), initial, sink));
        Self { folder, batches, state: State::default() }
    }

    /// Watches `root` in a folder whose `mesh.yaml` holds the service `a`.
    fn serving_a(root: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("mesh.yaml"), service("a")).unwrap();
        let mut watched = Self::start(folder, root);
        watched.becomes(&["a"]);
        watched
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn save(&self, content: &str) {
        fs::write(self.path("mesh.yaml"), content).unwrap();
    }

    /// Until then, every batch must leave the same objects served as before.
    fn until(&mut self, is_done: impl Fn(&State) -> bool) {
        let (before, deadline) = (self.state.served().join(" "), Instant::now() + DEADLINE);
        while !is_done(&self.state) {
            assert_eq!(self.state.served().join(" "), before, "a state in between was served");
            let batch = self.batches.recv_timeout(deadline - Instant::now()).unwrap();
            self.state = std::mem::take(&mut self.state).after(batch);
        }
    }

    fn becomes(&mut self, served: &[&str]) {
        self.until(|state| state.served() == served && state.problems().is_empty());
    }
}

#[test]
fn a_save_in_place_or_by_renaming_is_one_change() {
    for root in ["", "mesh.yaml"] {
        let mut watched = Watched::serving_a(root);
        watched.save(&services(&["a", "b"]));
        watched.becomes(&["a", "b"]);
        for next in [["a", "c"], ["a", "d"]] {
            fs::write(watched.path("draft"), services(&next)).unwrap();
            fs::rename(watched.path("draft"), watched.path("mesh.yaml")).unwrap();
            watched.becomes(&next);
        }
    }
}

#[test]
fn a_file_or_an_object_that_is_saved_broken_keeps_its_last_good_content() {
    let mut watched = Watched::serving_a("");
    let good = watched.state.records["a"].object.clone();
    for (broken, problem) in [
        (service("b") + "---\n[", "mesh.yaml:"),
        (service("a").replace("80", "eighty"), "spec.ports[0].port"),
        (service("a").replace("80", "[]"), "sequence"),
    ] {
        watched.save(&broken);
        watched.until(|state| state.problems().contains(problem));
        assert!(watched.state.problems().contains("the last good version stays in force"));
        assert_eq!(
            (watched.state.served(), &watched.state.records["a"].object),
            (vec!["a"], &good)
        );
    }
    watched.save(&service("b"));
    watched.becomes(&["b"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_slow_writer_is_waited_for() {
    let mut watched = Watched::serving_a("");
    let mut file = File::create(watched.path("mesh.yaml")).unwrap();
    for part in [service("b"), "---\n".into(), service("a")] {
        // The pause is the input: it is what makes the writer slow.
        std::thread::sleep(Duration::from_millis(150));
        file.write_all(part.as_bytes()).unwrap();
    }
    drop(file);
    watched.becomes(&["a", "b"]);
}

#[test]
fn a_mounted_config_map_is_followed_when_its_link_is_swapped() {
    let folder = tempfile::tempdir().unwrap();
    let mount = folder.path().to_owned();
    let publish = |name: &str| {
        let version = mount.join(format!("..{name}"));
        fs::create_dir(&version).unwrap();
        fs::write(version.join("mesh.yaml"), service(name)).unwrap();
        symlink(version, mount.join("..data_tmp")).unwrap();
        fs::rename(mount.join("..data_tmp"), mount.join("..data")).unwrap();
    };
    publish("a");
    symlink("..data/mesh.yaml", mount.join("mesh.yaml")).unwrap();
    let mut watched = Watched::start(folder, "");
    watched.becomes(&["a"]);
    publish("b");
    watched.becomes(&["b"]);
}

#[test]
fn a_new_file_is_served_and_a_deleted_one_withdrawn() {
    let mut watched = Watched::serving_a("");
    fs::write(watched.path("more.yaml"), services(&["a", "b"])).unwrap();
    watched.becomes(&["a", "b"]);
    fs::remove_file(watched.path("more.yaml")).unwrap();
    watched.becomes(&["a"]);
}

#[test]
fn nothing_is_served_until_the_mesh_config_has_been_readable() {
    let config = |mesh| {
        let metadata = "{name: istio, namespace: istio-system}";
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}, data: {{mesh: '{mesh}'}}}}"
        )
    };
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mesh.yaml"), config("rootNamespace: []")).unwrap();
    fs::write(folder.path().join("other.yaml"), service("a")).unwrap();
    let mut watched = Watched::start(folder, "");
    watched.save(&config("rootNamespace: top"));
    watched.becomes(&["a", "istio"]);
}

#[test]
fn a_file_with_no_bytes_keeps_its_content_and_one_with_no_objects_does_not() {
    let mut watched = Watched::serving_a("");
    watched.save("");
    watched.until(|state| state.problems().contains("it is empty"));
    assert_eq!(watched.state.served(), ["a"]);
    watched.save("\n");
    watched.becomes(&[]);
}

#[test]
fn a_broken_file_keeps_its_last_good_content_under_a_new_name() {
    let mut watched = Watched::serving_a("");
    watched.save("[");
    watched.until(|state| state.problems().contains("mesh.yaml"));
    fs::rename(watched.path("mesh.yaml"), watched.path("renamed.yaml")).unwrap();
    watched.until(|state| state.problems().contains("renamed.yaml"));
    assert_eq!(watched.state.served(), ["a"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_slow_writer_is_waited_for_in_a_folder_that_was_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let mesh = folder.path().join("mesh");
    let make = |name| {
        fs::create_dir(&mesh).unwrap();
        fs::write(mesh.join("mesh.yaml"), service(name)).unwrap();
    };
    make("a");
    let mut watched = Watched::start(folder, "mesh");
    watched.becomes(&["a"]);
    fs::rename(&mesh, watched.path("old")).unwrap();
    make("b");
    watched.becomes(&["b"]);
    // The batch after this one is made with the new watch in place.
    watched.batches.recv_timeout(DEADLINE).unwrap();

    let mut file = File::create(mesh.join("mesh.yaml")).unwrap();
    file.write_all(service("c").as_bytes()).unwrap();
    // The pause is the input: it outlasts a rescan.
    std::thread::sleep(Duration::from_millis(2500));
    write!(file, "---\n{}", service("b")).unwrap();
    drop(file);
    watched.becomes(&["b", "c"]);
}
