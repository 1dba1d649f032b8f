//! Applying a webhook's JSON Patch, as strictly as an API server does.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

pub fn apply(document: &mut Value, patch: &[u8]) -> Result<()> {
    for mut operation in serde_json::from_slice::<Vec<Value>>(patch)? {
        let value = operation["value"].take();
        let path = operation["path"].as_str().context("an operation has no path")?;
        let (parent, last) = path.rsplit_once('/').context("a path starts with a slash")?;
        let key = last.replace("~1", "/").replace("~0", "~");
        let missing = || format!("{path} does not exist");
        match (operation["op"].as_str(), document.pointer_mut(parent).with_context(missing)?) {
            (Some("replace"), parent) => {
                *parent.pointer_mut(&format!("/{last}")).with_context(missing)? = value;
            }
            (Some("add"), Value::Object(map)) => drop(map.insert(key, value)),
            (Some("remove"), Value::Object(map)) => drop(map.remove(&key).with_context(missing)?),
            (Some(verb @ ("add" | "remove")), Value::Array(items)) => {
                let place = if key == "-" { items.len() } else { key.parse()? };
                ensure!(place < items.len() + usize::from(verb == "add"), missing());
                if verb == "add" { items.insert(place, value) } else { drop(items.remove(place)) }
            }
            _ => bail!("cannot apply {operation}"),
        }
    }
    Ok(())
}
