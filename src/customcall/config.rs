//! What a kernel receives of a backend config, which XLA first tries to read as its own JSON.

use serde_json::Value;

use super::Platform;

struct Schema {
    /// The object that holds `opaque` and `attributes`.
    wrapper: &'static str,
    others: &'static [&'static str],
}

fn schema(platform: Platform) -> Schema {
    match platform {
        Platform::Cpu => Schema {
            wrapper: "custom_call_config",
            others: &["outer_dimension_partitions"],
        },
        Platform::Gpu => Schema {
            wrapper: "custom_call_backend_config",
            others: &[
                "operation_queue_id",
                "wait_on_operation_queues",
                "force_earliest_schedule",
                "reification_cost",
                "device_type",
            ],
        },
    }
}

/// A legacy kernel's descriptor.
pub fn descriptor(config: &[u8], platforms: &[Platform]) -> Vec<u8> {
    unwrapped(config, "opaque", platforms)
}

/// The text of a typed handler's attributes.
pub fn dictionary(config: &[u8]) -> Vec<u8> {
    unwrapped(config, "attributes", &Platform::ALL)
}

/// A config of which a legacy kernel receives exactly `descriptor`.
pub fn carrying(descriptor: &[u8], platforms: &[Platform]) -> Vec<u8> {
    match platforms.iter().find(|&&platform| field(descriptor, "opaque", platform).is_some()) {
        Some(&platform) => {
            serde_json::json!({ schema(platform).wrapper: { "opaque": String::from_utf8_lossy(descriptor) } })
                .to_string()
                .into_bytes()
        }
        None => descriptor.to_vec(),
    }
}

fn unwrapped(config: &[u8], name: &str, platforms: &[Platform]) -> Vec<u8> {
    platforms
        .iter()
        .find_map(|&platform| field(config, name, platform))
        .unwrap_or_else(|| config.to_vec())
}

/// `None` when the config is not the platform's JSON, which leaves it to the kernel.
fn field(config: &[u8], name: &str, platform: Platform) -> Option<Vec<u8>> {
    let (object, schema) = (
        serde_json::from_slice::<serde_json::Map<String, Value>>(config).ok()?,
        schema(platform),
    );
    // Protobuf's JSON also takes each key in camel case.
    let is = |key: &str, known: &str| key == known || key.to_lowercase() == known.replace('_', "");
    let mut found = Vec::new();
    for (key, value) in &object {
        if is(key, schema.wrapper) {
            found = value
                .get(name)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .into();
        } else if !schema.others.iter().any(|known| is(key, known)) {
            return None;
        }
    }
    Some(found)
}

#[test]
fn only_xlas_own_json_is_unwrapped() {
    let on_cpu =
        |config: &str| String::from_utf8(descriptor(config.as_bytes(), &[Platform::Cpu])).unwrap();
    assert_eq!(on_cpu("{}"), "");
    assert_eq!(
        on_cpu(r#"{"custom_call_config":{"opaque":"aGk="}}"#),
        "aGk="
    );
    assert_eq!(on_cpu(r#"{"n": 4}"#), r#"{"n": 4}"#);
    assert_eq!(
        descriptor(&carrying(b"{}", &[Platform::Gpu]), &[Platform::Gpu]),
        b"{}"
    );
}
