//! Who is calling, and who may.

/// The peer's credentials.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub uid: u32,
    /// The primary group and the supplementary ones.
    pub groups: Vec<u32>,
}

/// The kernel gives no process this uid.
const OPERATOR_UID: u32 = u32::MAX;

impl Caller {
    /// Someone who tries a policy with their own rights. Every list admits them.
    pub fn operator() -> Self {
        Self { uid: OPERATOR_UID, groups: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Callers {
    /// Whoever the daemon admits.
    All,
    Listed {
        users: Vec<u32>,
        groups: Vec<u32>,
    },
}

impl Callers {
    /// Whether `others` lists each of these users and groups too.
    pub fn are_among(&self, others: &Self) -> bool {
        match (self, others) {
            (_, Self::All) => true,
            (Self::All, _) => false,
            (
                Self::Listed { users, groups },
                Self::Listed { users: their_users, groups: their_groups },
            ) => {
                users.iter().all(|id| their_users.contains(id))
                    && groups.iter().all(|id| their_groups.contains(id))
            }
        }
    }

    pub fn admit(&self, caller: &Caller) -> bool {
        match self {
            Self::All => true,
            Self::Listed { .. } if caller.uid == OPERATOR_UID => true,
            Self::Listed { users, groups } => {
                users.contains(&caller.uid) || caller.groups.iter().any(|id| groups.contains(id))
            }
        }
    }
}
