//! One object as the API server has it now, to tell whether a watch has caught up with it.

use mizzen_api::{Kind, ObjectRef, Record};

use super::by_name::is_name;
use super::endpoint::Endpoint;
use super::kind_watch::NOT_FOUND;
use super::{Reader, describe, status_of};
use crate::mesh_layers::combine;

impl Reader {
    /// The record that a watch gives for it, or nothing if there is no such object. It needs no
    /// right that the watch lacks.
    pub async fn stored(&self, object: &ObjectRef) -> Result<Option<Record>, String> {
        let installation = &self.installation;
        let shared = installation.shared_mesh_config_key();
        match shared.filter(|_| object.kind == Kind::MeshConfig) {
            _ if object.kind == Kind::MeshConfig && installation.mesh_config_file.is_some() => {
                Err("mesh config comes from a mounted file".to_owned())
            }
            Some(shared) => {
                let layer = async |name: ObjectRef| {
                    self.read_now(&name).await.map(|it| it.unwrap_or(Record::absent(name)))
                };
                let own = layer(installation.mesh_config_key().of_kind(Kind::MeshConfig)).await?;
                let shared = layer(shared.of_kind(Kind::MeshConfig)).await?;
                let [whole, shared] = combine(installation, own, shared);
                Ok(Some(if shared.unreadable { shared } else { whole }))
            }
            None => self.read_now(object).await,
        }
    }

    async fn read_now(&self, object: &ObjectRef) -> Result<Option<Record>, String> {
        let (ObjectRef { kind, key }, info) = (object, object.kind.info());
        // It goes into a path.
        if info.namespaced && !is_name(&key.namespace) {
            return Ok(None);
        }
        for version in info.versions {
            let endpoint = Endpoint::new(self.client.clone(), *kind, version, Some(key));
            let listed = match kind.is_read_by_name() {
                true => self.get(object).await.map(|record| vec![record]),
                false => {
                    let listed = endpoint.list(None, |it| it.read(&self.installation, *kind));
                    listed.await.map(|(records, _)| records)
                }
            };
            match listed {
                Ok(records) => return Ok(records.into_iter().find(|it| it.name == *object)),
                Err(error) if status_of(&error) == NOT_FOUND => {}
                Err(error) => return Err(describe(&error)),
            }
        }
        Ok(None)
    }
}
