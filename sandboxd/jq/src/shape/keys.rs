//! Tells the keys that are data from the names of fields.

use std::net::IpAddr;

use super::tally::{Field, Record, Tally};

/// Common endings of host names, without those that field names have too, as `user.name` does.
const DOMAINS: &str = "com org net edu gov mil io ai co arpa internal lan local localdomain \
    au br ca ch cn de eu fr jp nl ru uk";

impl Tally {
    pub fn may_be_data(&self, record: &Record, field: &Field) -> bool {
        let count = |field: &Field| self.slots[field.slot].count();
        // Rows of one kind have a key in common, and their other names come up again too.
        let recurs = || {
            count(field) > 1
                && record.fields.iter().any(|any| count(any) * 10 >= record.sizes.count * 9)
        };
        is_id(&field.key) || !is_word(&field.key) && (is_address(&field.key) || !recurs())
    }
}

/// A number, date, e-mail address, hash or other key that no programmer would choose as a name.
pub fn is_id(key: &str) -> bool {
    let digits = key.bytes().filter(u8::is_ascii_digit).count();
    let is_hash = key.len() >= 16
        && key.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-:".contains(&byte));
    let is_email =
        key.split_once('@').is_some_and(|(name, host)| !name.is_empty() && host.contains('.'));
    is_hash
        || is_email
        || digits * 2 > key.len() && !(key.len() <= 4 && key.starts_with(char::is_alphabetic))
}

/// Such as `userId`, `zip-code`, `$ref` or `sha256`. Digits in several places suggest a random id.
fn is_word(key: &str) -> bool {
    let word = key.trim_start_matches(['$', '@', '#']);
    let numbers = word.split(|char: char| !char.is_ascii_digit()).filter(|run| !run.is_empty());
    word.chars().all(|char| char.is_alphanumeric() || "_-".contains(char)) && numbers.count() < 2
}

/// A URL, a path from a fixed place, or a key that holds an IP address or a host name.
fn is_address(key: &str) -> bool {
    let is_host = |part: &str| {
        part.rsplit_once('.').is_some_and(|(_, end)| {
            DOMAINS.split(' ').any(|domain| end.eq_ignore_ascii_case(domain))
        })
    };
    let is_ip = |part: &str| part.parse::<IpAddr>().is_ok();
    key.contains("://")
        || key.contains('\\')
        || key.trim_start_matches(['.', '~']).starts_with('/')
        || key.split([' ', '/', '%', '[', ']']).any(|part| {
            is_ip(part)
                || part.split(':').any(|part| is_ip(part) || is_host(part.trim_end_matches('.')))
        })
}
