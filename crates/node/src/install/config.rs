//! The plugin's entry in the node's CNI config.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::replace;
use crate::plugin::{Entry, NAME, VERSIONS};

const LIST: &str = "conflist";

/// A config as a list of plugins, whichever way it was written.
struct Config {
    path: PathBuf,
    fields: Map<String, Value>,
    plugins: Vec<Value>,
}

/// Puts the plugin in the config that the runtime uses, in place of any whose type is `replaced`.
/// Gives that file if it had to be changed. `binaries` must hold another of its plugins, if given.
pub(super) fn add(
    folder: &Path,
    binaries: Option<&Path>,
    entry: &Entry,
    replaced: Option<&str>,
) -> Result<Option<PathBuf>> {
    let first = files(folder)?.into_iter().next();
    let path = first.with_context(|| format!("{} has no CNI config yet", folder.display()))?;
    let mut config = (Config::read(&path))
        .with_context(|| format!("{} cannot be used, and was left as it is", path.display()))?;
    let mut ours = serde_json::to_value(entry)?;
    ours["type"] = NAME.into();

    let before = config.plugins.clone();
    // A runtime that cannot find the plugin starts no pod at all. k3s has links that lead out of the container.
    let is_at_hand = |name: &str| {
        name == NAME || binaries.is_none_or(|it| it.join(name).symlink_metadata().is_ok())
    };
    ensure!(
        before.iter().filter_map(|plugin| plugin["type"].as_str()).any(is_at_hand),
        "no plugin of {} is in the plugin folder; correct cniBinDir, or set checkBinDir=false if the runtime has several",
        path.display()
    );
    config.plugins.retain(|plugin| replaced.is_none_or(|name| plugin["type"] != name));
    // It keeps its place, or two agents that each wanted to be last would take turns for ever.
    match config.plugins.iter_mut().find(|plugin| plugin["type"] == NAME) {
        Some(present) => *present = ours,
        None => config.plugins.push(ours),
    }
    (config.plugins != before).then(|| config.write()).transpose()
}

/// Takes the plugin out of every config, since another may have been the first at one time.
pub(super) fn remove(folder: &Path) -> Result<()> {
    let mut outcome = Ok(());
    for path in files(folder)? {
        match Config::read(&path) {
            Ok(mut config) if config.plugins.iter().any(|plugin| plugin["type"] == NAME) => {
                config.plugins.retain(|plugin| plugin["type"] != NAME);
                config.write()?;
            }
            Err(error) if fs::read_to_string(&path).is_ok_and(|text| text.contains(NAME)) => {
                outcome = Err(error.context(format!("remove {NAME} from {}", path.display())));
            }
            _ => {}
        }
    }
    outcome
}

/// In the order in which a runtime considers them.
fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()));
    let mut paths = entries?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| {
        // A link that leads out of the container is still the runtime's first config.
        !path.is_dir()
            && path.extension().is_some_and(|it| it == LIST || it == "conf" || it == "json")
    });
    paths.sort();
    Ok(paths)
}

impl Config {
    fn read(path: &Path) -> Result<Self> {
        let mut fields: Map<String, Value> = serde_json::from_slice(&fs::read(path)?)?;
        if path.extension().is_none_or(|extension| extension != LIST) {
            let shared = ["cniVersion", "cniVersions", "name"].map(|key| fields.remove_entry(key));
            let plugins = ("plugins".into(), json!([fields]));
            fields = shared.into_iter().flatten().chain([plugins]).collect();
        }
        let version = fields.get("cniVersion").unwrap_or(&Value::Null);
        // The runtime takes the highest that it knows of all these.
        let others = fields.get("cniVersions").and_then(Value::as_array).into_iter().flatten();
        let is_supported = |offered: &Value| VERSIONS.iter().any(|it| offered == it);
        ensure!(others.chain([version]).any(is_supported), "cniVersion {version} is not supported");
        ensure!(fields.get("name").is_some_and(Value::is_string), "it has no name");
        let plugins = fields.get("plugins").and_then(Value::as_array).cloned().unwrap_or_default();
        ensure!(plugins.iter().all(|plugin| plugin["type"].is_string()), "a plugin has no type");
        ensure!(plugins.iter().any(|plugin| plugin["type"] != NAME), "it has no plugin to follow");
        Ok(Self { path: path.into(), fields, plugins })
    }

    /// A file with a single plugin gives way to a list of the same name.
    fn write(mut self) -> Result<PathBuf> {
        self.fields.insert("plugins".into(), self.plugins.into());
        let list = self.path.with_extension(LIST);
        let mode = fs::metadata(&self.path)?.permissions().mode();
        replace(&list, mode, |file| {
            file.write_all(format!("{:#}\n", Value::Object(self.fields)).as_bytes())
        })?;
        if list != self.path {
            fs::remove_file(&self.path)?;
        }
        Ok(list)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry() -> Entry {
        Entry { state_dir: "/state".into(), exclude_namespaces: Vec::new() }
    }

    fn read(path: &Path) -> Value {
        serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
    }

    #[test]
    fn it_joins_the_first_config_once_and_leaves_it_as_it_was() {
        let folder = tempfile::tempdir().unwrap();
        let (first, second) =
            (folder.path().join("10.conflist"), folder.path().join("20.conflist"));
        let plugins = json!([{"type": "bridge", "mtu": 1450}, {"type": "portmap"}]);
        let original = json!({"cniVersion": "1.0.0", "name": "n", "extra": 1, "plugins": plugins});
        for path in [&first, &second, &folder.path().join("00-kubeconfig")] {
            fs::write(path, original.to_string()).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o640)).unwrap();
        }

        assert_eq!(add(folder.path(), None, &entry(), None).unwrap().as_ref(), Some(&first));
        assert_eq!(add(folder.path(), None, &entry(), None).unwrap(), None);
        assert_eq!(read(&first)["plugins"][2]["type"], NAME);
        assert_eq!(read(&second), original);
        assert_eq!(fs::metadata(&first).unwrap().permissions().mode() & 0o777, 0o640);
        remove(folder.path()).unwrap();
        assert_eq!(read(&first), original);
    }

    #[test]
    fn it_stays_out_while_the_runtime_would_not_find_it() {
        let [folder, binaries] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let path = folder.path().join("10.conflist");
        let list = json!({"cniVersion": "1.0.0", "name": "n", "plugins": [{"type": "ptp"}]});
        fs::write(&path, list.to_string()).unwrap();
        let attempt = || add(folder.path(), Some(binaries.path()), &entry(), None);
        assert!(attempt().unwrap_err().to_string().contains("correct cniBinDir"));
        assert_eq!(read(&path), list);
        std::os::unix::fs::symlink("/elsewhere/ptp", binaries.path().join("ptp")).unwrap();
        assert_eq!(attempt().unwrap(), Some(path));
    }

    #[test]
    fn a_supported_version_may_be_one_of_several() {
        let folder = tempfile::tempdir().unwrap();
        let list =
            json!({"cniVersions": ["0.2.0", "1.1.0"], "name": "n", "plugins": [{"type": "ptp"}]});
        fs::write(folder.path().join("10.conflist"), list.to_string()).unwrap();
        let path = add(folder.path(), None, &entry(), None).unwrap().unwrap();
        assert_eq!(read(&path)["plugins"][1]["type"], NAME);
    }

    #[test]
    fn a_single_plugin_becomes_a_list() {
        let folder = tempfile::tempdir().unwrap();
        let single = json!({"cniVersion": "0.3.1", "name": "n", "type": "bridge"});
        fs::write(folder.path().join("10.conf"), single.to_string()).unwrap();
        let path = add(folder.path(), None, &entry(), None).unwrap().unwrap();
        let ours = json!({"type": NAME, "stateDir": "/state", "excludeNamespaces": []});
        let plugins = json!([{"type": "bridge"}, ours]);
        assert_eq!(read(&path), json!({"cniVersion": "0.3.1", "name": "n", "plugins": plugins}));
        assert_eq!(files(folder.path()).unwrap(), [folder.path().join("10.conflist")]);
    }

    #[test]
    fn a_damaged_config_is_named_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("10.conflist");
        for text in [
            "",
            "[]",
            r#"{"cniVersion": "1.0.0", "name": "n", "plugins": [{"type": "bridge"}"#,
            r#"{"cniVersion": "1.0.0", "name": "n", "plugins": []}"#,
            r#"{"cniVersion": "1.0.0", "name": "n", "plugins": {"type": "bridge"}}"#,
            r#"{"cniVersion": "1.0.0", "name": "n", "plugins": [7]}"#,
            r#"{"cniVersion": "1.0.0", "plugins": [{"type": "bridge"}]}"#,
            r#"{"cniVersion": "0.2.0", "name": "n", "plugins": [{"type": "bridge"}]}"#,
        ] {
            fs::write(&path, text).unwrap();
            let error = add(folder.path(), None, &entry(), None).unwrap_err();
            assert!(error.to_string().contains("10.conflist cannot be used"), "{error}");
            remove(folder.path()).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
        }
        fs::write(&path, format!("{{{NAME}")).unwrap();
        assert!(remove(folder.path()).is_err());

        std::os::unix::fs::symlink("/nowhere", folder.path().join("05.conflist")).unwrap();
        let error = add(folder.path(), None, &entry(), None).unwrap_err();
        assert!(error.to_string().contains("05.conflist cannot be used"), "{error}");
    }
}
