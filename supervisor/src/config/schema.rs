//! Makes `docs/oxphp.schema.json` from the table of settings and the manual's words for each.

use serde_json::{Map, Value, json};

use super::forms::Shape;
use super::layers::server_rows;
use super::reading::Row;
use super::*;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/oxphp.schema.json");
const MANUAL: [&str; 2] = [
    include_str!("../../../docs/configuration.md"),
    include_str!("../../../docs/sites.md"),
];

/// The last cell of the setting's row in a table of the manual, without the links' targets.
fn description(name: &str) -> String {
    let starts = [name.to_ascii_uppercase(), name.into()].map(|name| format!("| `{name}`"));
    let mut rows = MANUAL.iter().flat_map(|page| page.lines());
    let row = rows.find(|row| starts.iter().any(|start| row.starts_with(start)));
    let row = row.unwrap_or_else(|| panic!("the manual has no row for {name}"));
    let mut text = row
        .trim_end_matches([' ', '|'])
        .rsplit("| ")
        .next()
        .unwrap()
        .to_owned();
    while let Some((before, rest)) = text.split_once("](") {
        let (start, words) = before.rsplit_once('[').unwrap();
        text = [start, words, rest.split_once(')').unwrap().1].concat();
    }
    text
}

fn single(type_name: &str) -> Value {
    // Examples, since a word may be in any case.
    let words = |names: &[&str]| json!({ "type": "string", "examples": names });
    match type_name {
        "bool" => json!({ "type": ["boolean", "string"] }),
        "f64" => json!({ "type": ["number", "string"] }),
        "u32" | "u64" | "usize" | "Duration" | "Option<Duration>" | "PoolSize" | "SocketAddr" => {
            json!({ "type": ["integer", "string"], "minimum": 0 })
        }
        "TlsVersion" => json!({ "type": ["string", "number"], "examples": TlsVersion::NAMES }),
        "AccessLog" => words(AccessLog::NAMES),
        "Executor" => words(Executor::NAMES),
        "Framing" => words(Framing::NAMES),
        "Htaccess" => words(Htaccess::NAMES),
        "Preset" => words(Preset::NAMES),
        "ProfileFormat" => words(ProfileFormat::NAMES),
        "ProxyHeader" => words(ProxyHeader::NAMES),
        "SamplerRule" => words(SamplerRule::NAMES),
        _ => json!({ "type": "string" }),
    }
}

fn describe(row: Row) -> (String, Value) {
    let item = json!({ "type": ["string", "integer", "boolean"] });
    let mut schema = match row.shape {
        Shape::Single if row.name == "document_root" => json!({ "type": ["string", "boolean"] }),
        Shape::Single if row.name == "php" => json!({ "type": ["string", "number"] }),
        Shape::Single => single(row.type_name),
        Shape::List => json!({ "type": ["array", "string", "integer", "boolean"], "items": item }),
        Shape::Pairs => json!({ "type": ["object", "string"], "additionalProperties": item }),
        Shape::Structured(schema) => serde_json::from_str(schema).expect("a schema is JSON"),
    };
    schema["description"] = description(row.name).into();
    if let Some(text) = row.default.filter(|text| !text.is_empty()) {
        schema["default"] = serde_json::from_str(text).unwrap_or_else(|_| text.into());
    }
    (row.name.into(), schema)
}

fn schema() -> Value {
    let mut top: Map<_, _> = (server_rows().chain(SiteSettings::rows()).map(describe)).collect();
    let refer = |row: Row| {
        (
            row.name.into(),
            json!({ "$ref": format!("#/properties/{}", row.name) }),
        )
    };
    let of_site: Map<_, _> = SiteSettings::rows().map(refer).collect();
    let site = json!({ "type": "object", "additionalProperties": false, "properties": of_site });
    top.insert("site".into(), json!({ "type": "array", "items": site }));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "The configuration file of oxphp",
        "type": "object",
        "additionalProperties": false,
        "properties": top,
    })
}

#[test]
fn the_shipped_schema_is_current() {
    let current = format!("{:#}\n", schema());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(PATH, &current).unwrap();
    }
    assert!(
        std::fs::read_to_string(PATH).unwrap() == current,
        "run: UPDATE_SCHEMA=1 cargo test -p supervisor schema"
    );
}
