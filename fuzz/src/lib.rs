//! What the policy targets share with the policy crate's own tests: a host that does no I/O.

#[path = "../../policy/tests/policy/fake.rs"]
pub mod fake;
