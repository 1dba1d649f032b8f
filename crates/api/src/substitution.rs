//! Whether Envoy can read a text in which it expands `%COMMAND(argument):length%`.
//!
//! Commands are added with every release, mostly as new combinations of the same words. They are known
//! by those words here, which catches a stray `%` or a slip of the pen and refuses no real command.

const FIRST_WORDS: &str = "\
    ACCESS BYTES CEL CLUSTER COALESCE COMMON CONNECTION CUSTOM DOWNSTREAM DURATION DYNAMIC EMIT \
    ENVIRONMENT FILTER GRPC HOSTNAME LISTENER LOCAL METADATA PACKETS PATH PER PROTOCOL QUERY REQ \
    REQUEST REQUESTED RESP RESPONSE ROUNDTRIP ROUTE SPAN START STREAM TLS TRACE TRAILER TYPED \
    UNIQUE UPSTREAM VIRTUAL";

const LATER_WORDS: &str = "\
    1 256 ADDRESS ATTEMPT ATTEMPTED BODY BYTES CEL CERT CHAIN CIPHER CLOSE CLUSTER CODE \
    CONNECTION COUNT DECOMPRESSED DETAILS DETECTED DIRECT DNS DURATION EMAIL END ENDPOINT \
    FAILURE FILTER FINGERPRINT FINGERPRINTS FLAGS HANDSHAKE HEADER HEADERS HOST HOSTS ID IDS \
    INFO IP ISSUER JA3 JA4 LOCAL LOG LONG METADATA NAME NAMES NUMBER OTHERNAME PARAM PARAMS PEER \
    POOL PORT PROTOCOL QUERY RAW READY REASON RECEIVED REMOTE REPLY REQ REQUEST RETRANSMITTED \
    SAN SENT SERIAL SERIALS SERVER SESSION START STATE STATUS SUBJECT TERMINATION TIME TLS \
    TRAILER TRAILERS TRANSPORT TX TYPE URI V VERSION WIRE WITHOUT";

const NEEDING_ARGUMENTS: &str = "\
    CEL CLUSTER_METADATA COALESCE COMMON_DURATION DYNAMIC_METADATA ENVIRONMENT FILTER_STATE \
    METADATA QUERY_PARAM REQ REQUEST_HEADER RESP RESPONSE_HEADER RESPONSE_TRAILER \
    STREAM_INFO_REQ TRAILER UPSTREAM_FILTER_STATE UPSTREAM_METADATA";

/// Says what is wrong, as the end of a sentence about the text.
pub fn check(text: &str) -> Result<(), String> {
    let mut rest = text;
    while let Some((_, after)) = rest.split_once('%') {
        rest = match after.strip_prefix('%') {
            Some(rest) => rest,
            None => pass_command(after)?,
        };
    }
    Ok(())
}

/// What follows the command that `text` starts with.
fn pass_command(text: &str) -> Result<&str, String> {
    const STRAY: &str = "has a `%` that starts no command, where `%%` would stand for the sign";
    let is_in_name = |own: char| own.is_ascii_uppercase() || own.is_ascii_digit() || own == '_';
    let (name, rest) = text.split_at(text.find(|own| !is_in_name(own)).ok_or(STRAY)?);
    let end = |text| -> Option<&str> {
        let length = str::strip_prefix(text, ':').filter(|rest| !rest.starts_with('%'));
        let digit = |own: char| own.is_ascii_digit();
        length.map_or(text, |rest| rest.trim_start_matches(digit)).strip_prefix('%')
    };
    let has_argument = rest.starts_with('(');
    let after = match has_argument {
        true => rest.match_indices(')').find_map(|(position, _)| end(&rest[position + 1..])),
        false => end(rest),
    };
    let after = after.filter(|_| !name.is_empty()).ok_or(STRAY)?;
    let is_among = |list: &str, word| list.split(' ').any(|known| known == word);
    let mut words = name.split('_');
    let starts_well = words.next().is_some_and(|word| is_among(FIRST_WORDS, word));
    if !starts_well || !words.all(|word| is_among(LATER_WORDS, word)) {
        Err(format!("has the unknown command %{name}%"))
    } else if !has_argument && is_among(NEEDING_ARGUMENTS, name) {
        Err(format!("has %{name}% without its argument"))
    } else {
        Ok(after)
    }
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn commands_and_doubled_signs_pass_and_nothing_else() {
        for text in ["plain", "100%%", "%REQ(a?b):9%", "%START_TIME(%s)% %DOWNSTREAM_LOCAL_PORT%"] {
            assert_eq!(check(text), Ok(()), "{text}");
        }
        for text in ["100%", "a%20%20b", "%req(a)%", "%REQ%", "%REQ(a%", "%UPSTREAM_HSOT%"] {
            assert!(check(text).is_err(), "{text}");
        }
    }
}
