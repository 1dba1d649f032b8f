//! The objects in a pipeline, whatever their kind.

use mizzen_api::{Kind, Object, ObjectRef, for_each_kind};
use mizzen_translate::Pipeline;

macro_rules! declare_lookups {
    ($($variant:ident, $input:ident, $type:ty, $info:tt;)*) => {
        pub fn object_of(pipeline: &Pipeline, ObjectRef { kind, key }: &ObjectRef) -> Option<Object> {
            let (view, inputs) = (pipeline.graph.view(), &pipeline.mesh.inputs);
            match kind {
                $(Kind::$variant => view.get(inputs.$input.collection(), key).cloned().map(Object::$variant),)*
            }
        }

        /// Whether the mesh's discovery selectors admit it.
        pub fn is_discovered(pipeline: &Pipeline, ObjectRef { kind, key }: &ObjectRef) -> bool {
            let (view, objects) = (pipeline.graph.view(), &pipeline.mesh.objects);
            match kind {
                $(Kind::$variant => view.get(objects.$input, key).is_some(),)*
            }
        }

        pub fn objects_in(pipeline: &Pipeline) -> Vec<ObjectRef> {
            let (view, inputs, mut all) = (pipeline.graph.view(), &pipeline.mesh.inputs, Vec::new());
            $(all.extend(view.all(inputs.$input.collection()).iter().map(|(key, _)| key.of_kind(Kind::$variant)));)*
            all
        }
    };
}

for_each_kind!(declare_lookups);
