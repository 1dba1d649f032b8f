//! The bytes of a manifest, through to its records.

use mizzen_api::Installation;
use mizzen_source::files::Files;
use serde_json::json;

use crate::choices::Choices;
use crate::scene::random_mesh;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\n", "\r", "\r\n", "\t", " ", "\n  ", "\n- ", "\n---\n", "\n--- ", "\n...\n", "\n%YAML 1.2\n",
    "\nkind: ", "\nitems:\n", "\nmetadata: ", "\nspec: ", "List", "AuthorizationPolicy", ": ", "? ",
    "#", "&a ", "*a", "<<: ", "!!binary ", "!", "|", ">", "[", "]", "{", "}", ",", "'", "\"", "\\",
    "~", "é", "\u{85}", "\u{2028}", "\u{feff}", "\0",
];

pub fn files(input: &[u8]) {
    let choices = &mut Choices::new(input);
    let objects = random_mesh(choices).objects;
    while choices.are_left() {
        let mut items = [(); 2].map(|()| choices.pick(&objects).clone());
        if choices.one_in(3) {
            choices.damage_json(&mut items[0]);
        }
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        let yaml = |value| serde_saphyr::to_string(value).unwrap_or_default();
        let mut bytes = Vec::from(match choices.below(5) {
            0 => format!("{list:#}"),
            1 => format!("{}\n{}", items[0], items[1]),
            2 => yaml(&list),
            _ => [yaml(&items[0]), yaml(&items[1])].join("---\n"),
        });
        (0..choices.below(4)).for_each(|_| choices.damage_bytes(&mut bytes, PIECES));
        Files::parse(Installation::default(), "mesh.yaml", &bytes);
    }
}
