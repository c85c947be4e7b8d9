//! Inputs that the tests make.

/// About 100 bytes of JSON on one line. Every third record is active.
pub fn record(id: u64) -> String {
    let (active, city) = (id.is_multiple_of(3), ["Oslo", "Lima", "Pune", "Kyiv"][id as usize % 4]);
    format!(
        r#"{{"id":{id},"active":{active},"city":"{city}","tags":["a","b"],"owner":{{"name":"user {id}","age":40}}}}"#
    )
}

pub fn lines(count: u64) -> String {
    (0..count).map(|id| record(id) + "\n").collect()
}

/// `{"items": [...]}`, with one record on each line from the second.
pub fn document(count: u64) -> String {
    format!("{{\"items\": [\n{}\n]}}\n", (0..count).map(record).collect::<Vec<_>>().join(",\n"))
}
