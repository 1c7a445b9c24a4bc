//! Field sections (RFC 9204). We allow no dynamic table, so no state is kept between them.

use std::sync::LazyLock;

use bytes::Buf;
use httlib_huffman::DecoderSpeed;
use http::{HeaderMap, HeaderName, StatusCode};

use super::fault::{DECOMPRESSION_FAILED, Fault};
use super::static_table::STATIC_TABLE;

const UNDECODABLE: Fault = Fault::Violation(DECOMPRESSION_FAILED, "a head cannot be decoded");

/// The first bits of each kind of field line. The rest of that byte starts an integer.
const STATIC_FIELD: u8 = 0b1100_0000;
const STATIC_NAME: u8 = 0b0101_0000;
const LITERAL_NAME: u8 = 0b0010_0000;
/// The first of the table's entries for `:status`.
const STATUS_INDEX: usize = 24;

/// Calls `field` with each name and value, until either finds a fault.
pub(super) fn decode(
    mut section: &[u8],
    mut field: impl FnMut(&[u8], &[u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let input = &mut section;
    // How many dynamic entries it needs, and where it counts them from.
    let (Some(0), Some(_)) = (take_integer(input, 8), take_integer(input, 7)) else {
        return Err(UNDECODABLE);
    };
    let (mut name, mut value) = (Vec::new(), Vec::new());
    while !input.is_empty() {
        let (name, value) = take_line(input, &mut name, &mut value).ok_or(UNDECODABLE)?;
        field(name, value)?;
    }
    Ok(())
}

/// `name` and `value` are room for what is Huffman-coded.
fn take_line<'a, 'input: 'a>(
    input: &mut &'input [u8],
    name: &'a mut Vec<u8>,
    value: &'a mut Vec<u8>,
) -> Option<(&'a [u8], &'a [u8])> {
    let first = *input.first()?;
    let name = if first & 0b1100_0000 == STATIC_FIELD {
        let (name, value) = STATIC_TABLE.get(take_integer(input, 6)?)?;
        return Some((name.as_bytes(), value.as_bytes()));
    } else if first & 0b1101_0000 == STATIC_NAME {
        STATIC_TABLE.get(take_integer(input, 4)?)?.0.as_bytes()
    } else if first & 0b1110_0000 == LITERAL_NAME {
        take_string(input, 3, name)?
    } else {
        return None;
    };
    Some((name, take_string(input, 7, value)?))
}

/// The bit before the length says whether it is Huffman-coded.
fn take_string<'a, 'input: 'a>(
    input: &mut &'input [u8],
    bits: u8,
    decoded: &'a mut Vec<u8>,
) -> Option<&'a [u8]> {
    let is_coded = input.first()? >> bits & 1 == 1;
    let len = take_integer(input, bits)?;
    let text = input.split_off(..len)?;
    if !is_coded {
        return Some(text);
    }
    decoded.clear();
    httlib_huffman::decode(text, decoded, DecoderSpeed::FourBits).ok()?;
    Some(decoded)
}

/// One that starts in the last `bits` of a byte (RFC 7541, section 5.1), and has at most 29 bits.
fn take_integer(input: &mut &[u8], bits: u8) -> Option<usize> {
    let full = (1 << bits) - 1;
    let mut value = usize::from(input.try_get_u8().ok()?) & full;
    if value < full {
        return Some(value);
    }
    for shift in [0, 7, 14, 21] {
        let byte = input.try_get_u8().ok()?;
        value += usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn put_integer(output: &mut Vec<u8>, kind: u8, bits: u8, value: usize) {
    let full = (1 << bits) - 1;
    output.push(kind | value.min(full) as u8);
    if let Some(mut rest) = value.checked_sub(full) {
        while rest >= 0x80 {
            output.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        output.push(rest as u8);
    }
}

fn put_string(output: &mut Vec<u8>, kind: u8, bits: u8, text: &[u8]) {
    put_integer(output, kind, bits, text.len());
    output.extend_from_slice(text);
}

pub(super) fn encode(status: StatusCode, headers: &HeaderMap) -> Vec<u8> {
    static INDICES: LazyLock<HeaderMap<usize>> = LazyLock::new(|| {
        let named = |(index, (name, _)): (usize, &(&str, _))| {
            Some((HeaderName::try_from(*name).ok()?, index))
        };
        STATIC_TABLE.iter().enumerate().filter_map(named).collect()
    });
    let mut output = Vec::with_capacity(512);
    output.extend([0, 0]);
    let statuses = (STATUS_INDEX..STATIC_TABLE.len()).filter(|&it| STATIC_TABLE[it].0 == ":status");
    put_line(&mut output, ":status", status.as_str().as_bytes(), statuses);
    for (name, value) in headers {
        let indices = INDICES.get_all(name).into_iter().copied();
        put_line(&mut output, name.as_str(), value.as_bytes(), indices);
    }
    output
}

/// `indices` are those of the table's entries with this name.
fn put_line(output: &mut Vec<u8>, name: &str, value: &[u8], indices: impl Iterator<Item = usize>) {
    let mut same_name = None;
    for index in indices {
        if STATIC_TABLE[index].1.as_bytes() == value {
            return put_integer(output, STATIC_FIELD, 6, index);
        }
        same_name.get_or_insert(index);
    }
    match same_name {
        Some(index) => put_integer(output, STATIC_NAME, 4, index),
        None => put_string(output, LITERAL_NAME, 3, name.as_bytes()),
    }
    // Clients treat a value with white space at either end as malformed.
    put_string(output, 0, 7, value.trim_ascii());
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    type Field = (Vec<u8>, Vec<u8>);

    fn fields(section: &[u8]) -> Result<Vec<Field>, Fault> {
        let mut fields = Vec::new();
        decode(section, |name, value| {
            fields.push((name.to_vec(), value.to_vec()));
            Ok(())
        })?;
        Ok(fields)
    }

    #[test]
    fn the_example_of_rfc_9204_is_decoded() {
        let expected = (b":path".to_vec(), b"/index.html".to_vec());
        assert_eq!(fields(b"\0\0\x51\x0b/index.html"), Ok(vec![expected]));
    }

    #[test]
    fn fuzz_huffman_coded_values_are_decoded() {
        let pieces: [&[u8]; 8] = [b"0", b"a", b"%", b"X", b"!", b"~", b"\n", b"\xff"];
        fuzz::check(3000, &pieces, |input| {
            let (mut coded, mut section) = (Vec::new(), vec![0, 0, STATIC_NAME | 5]);
            httlib_huffman::encode(input, &mut coded).unwrap();
            put_string(&mut section, 0x80, 7, &coded);
            assert_eq!(fields(&section), Ok(vec![(b"cookie".into(), input.into())]));
            true
        });
    }

    #[test]
    fn fuzz_decoded_fields_survive_encoding() {
        let pieces: [&[u8]; 10] = [
            b"\xdd",
            b"\xff\x20",
            b"\x55\x03a=b",
            b"\x5f\x50\x82\x1c\x64",
            b"\x23x-a\x01b",
            b"\x29\x1f\x00",
            b"\x55\x84\xff\xff\xff\xff",
            b"\x55\x7f\xff\xff\xff\x7f",
            b"\x80",
            b"\x27\x01x-longer\x00",
        ];
        fuzz::check(5000, &pieces, |input| {
            let _ = fields(input);
            let Ok(decoded) = fields(&[&[0, 0], input].concat()) else {
                return false;
            };
            let valid = decoded.iter().filter_map(|(name, value)| {
                let value = HeaderValue::from_bytes(value.trim_ascii()).ok()?;
                Some((HeaderName::from_bytes(name).ok()?, value))
            });
            let headers: HeaderMap = valid.take(1000).collect();
            let status = StatusCode::from_u16(100 + input.len() as u16 % 500).unwrap();
            let sent = (headers.iter()).map(|(name, value)| (name.as_str(), value.as_bytes()));
            let expected = [(":status", status.as_str().as_bytes())]
                .into_iter()
                .chain(sent);
            let expected = expected.map(|(name, value)| (name.into(), value.into()));
            assert_eq!(fields(&encode(status, &headers)), Ok(expected.collect()));
            true
        });
    }
}
