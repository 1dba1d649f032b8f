//! The smallest Wasm modules that Envoy runs, assembled here so that no compiler is needed.

const I32: u8 = 0x7f;
const CONSTANT: u8 = 0x41;
const RESPONSE_HEADERS: u8 = 2;

pub(super) const HEADER: &str = "x-module";

/// It adds [`HEADER`] with this value to each response.
pub(super) fn stamping(value: &str) -> Vec<u8> {
    let (name_length, value_length) = (HEADER.len() as u8, value.len() as u8);
    let arguments = [RESPONSE_HEADERS, 0, name_length, name_length, value_length];
    // Its status, which is zero, also tells Envoy to go on.
    let call = [arguments.map(|number| [CONSTANT, number]).concat(), vec![0x10, 0]].concat();
    assemble("proxy_on_response_headers", &call, &format!("{HEADER}{value}"))
}

/// It traps at the first request.
pub(super) fn crashing() -> Vec<u8> {
    assemble("proxy_on_request_headers", &[0x00], "")
}

fn assemble(hook: &str, code: &[u8], data: &str) -> Vec<u8> {
    let signature = |inputs, outputs| {
        [vec![0x60], sized(&vec![I32; inputs]), sized(&vec![I32; outputs])].concat()
    };
    let named = |name: &str, kind, index| [sized(name.as_bytes()), vec![kind, index]].concat();
    let body = |code: &[u8]| sized(&[&[0], code, &[0x0b]].concat());
    let exports = vec![
        named("memory", 2, 0),
        named("proxy_abi_version_0_2_1", 0, 1),
        named("proxy_on_memory_allocate", 0, 2),
        named(hook, 0, 3),
    ];
    let sections = [
        (1, vec![signature(5, 1), signature(0, 0), signature(1, 1), signature(3, 1)]),
        (2, vec![[sized(b"env"), named("proxy_add_header_map_value", 0, 0)].concat()]),
        (3, vec![vec![1], vec![2], vec![3]]),
        (5, vec![vec![0, 1]]),
        (7, exports),
        (10, vec![body(&[]), body(&[CONSTANT, 63]), body(code)]),
        (11, vec![[vec![0, CONSTANT, 0, 0x0b], sized(data.as_bytes())].concat()]),
    ];
    let mut module = b"\0asm\x01\0\0\0".to_vec();
    for (id, entries) in sections {
        module.push(id);
        module.extend(sized(&[vec![entries.len() as u8], entries.concat()].concat()));
    }
    module
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    let mut whole = Vec::new();
    prost::encoding::encode_varint(bytes.len() as u64, &mut whole);
    [&whole, bytes].concat()
}
