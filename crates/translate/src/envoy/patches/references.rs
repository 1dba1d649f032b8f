//! The other resources that a message names, wherever in it.

use mizzen_api::networking::envoy_filter::ApplyTo;
use mizzen_collections::Text;
use mizzen_reflect::{Kind, Malformed, Message, Type};
use mizzen_wire::Resource;

use super::patch::type_of;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct References {
    pub clusters: Vec<Text>,
    pub tables: Vec<Text>,
}

impl References {
    pub(super) fn of(of: &Type, message: &Message) -> Self {
        let mut found = Self::default();
        // Envoy follows nothing in a config that it cannot decode.
        _ = found.search(of, message);
        found
    }

    fn search(&mut self, of: &Type, message: &Message) -> Result<(), Malformed> {
        if of.well_known() == Some("Any")
            && let Some(held) = Type::find(message.text(1))
        {
            return self.search(held, &message.child(2)?);
        }
        for field in of.fields.iter().filter(|field| message.has(field.number)) {
            let names = message.texts(field.number).map(Text::from);
            match (field.kind(), of.short_name(), field.name.as_str()) {
                (Kind::String, _, "cluster" | "cluster_name") | (_, "ClusterWeight", "name") => {
                    self.clusters.extend(names);
                }
                (Kind::String, "Rds", _) => self.tables.extend(names),
                (Kind::Message, ..) => {
                    let children = message.children(field.number)?;
                    children.iter().try_for_each(|child| self.search(field.of_type(), child))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

pub(super) fn tables_of(listener: &Resource) -> Vec<Text> {
    let message = Message::decode(listener.body()).unwrap_or_default();
    References::of(type_of(ApplyTo::Listener), &message).tables
}
