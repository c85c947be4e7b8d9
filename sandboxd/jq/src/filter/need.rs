//! How much of a value a filter can observe.

/// Any value that agrees with the real one on these parts gives the same results and errors.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Need {
    /// It is never looked at.
    #[default]
    Nothing,
    /// It is counted or passed on, but any other value would do as well.
    Presence,
    /// A scalar in full. Of a container, its kind and these members.
    Parts(Box<Parts>),
    /// Perhaps nothing, perhaps all of it.
    Unknown,
    Whole,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parts {
    /// Members of an object. Each need includes `members`.
    pub keys: Vec<(String, Need)>,
    /// Every member of an object.
    pub members: Need,
    /// Every element of an array.
    pub elements: Need,
    /// A `select(...)` that is the first thing done with each element, and the only way to it.
    /// The elements that it rejects can be left out.
    pub sieve: Option<String>,
}

impl Need {
    /// Needs double with each `(.a, .b) |`, so a larger one is rounded up to the whole value.
    const LARGEST: usize = 200;

    pub fn kind() -> Self {
        Self::Parts(Box::default())
    }

    pub fn key(key: &str, need: Self) -> Self {
        Self::parts(vec![(key.into(), need.present())], Self::Nothing, Self::Nothing)
    }

    /// Of a value whose members or elements are iterated.
    pub fn each(need: Self) -> Self {
        let need = need.present();
        Self::parts(Vec::new(), need.clone(), need)
    }

    /// Of a value that should be an array. An object is quoted in the error, so all of it counts.
    pub fn array(need: Self) -> Self {
        Self::parts(Vec::new(), Self::Whole, need.present())
    }

    pub fn sieved(mut self, select: Option<&str>) -> Self {
        if let Self::Parts(parts) = &mut self {
            parts.sieve = select.map(Into::into);
        }
        self
    }

    pub fn sieve(&self) -> Option<&str> {
        match self {
            Self::Parts(parts) => parts.sieve.as_deref(),
            _ => None,
        }
    }

    pub fn present(self) -> Self {
        if self == Self::Nothing { Self::Presence } else { self }
    }

    pub fn of_member(&self, key: &str) -> &Self {
        match self {
            Self::Parts(parts) => {
                let named = parts.keys.iter().find(|(name, _)| name == key);
                named.map_or(&parts.members, |(_, need)| need)
            }
            Self::Nothing | Self::Presence => &Self::Nothing,
            Self::Unknown | Self::Whole => &Self::Whole,
        }
    }

    pub fn of_element(&self) -> &Self {
        match self {
            Self::Parts(parts) => &parts.elements,
            Self::Nothing | Self::Presence => &Self::Nothing,
            Self::Unknown | Self::Whole => &Self::Whole,
        }
    }

    /// What either need asks for.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, need) | (need, Self::Nothing) => need,
            (Self::Unknown, Self::Unknown) => Self::Unknown,
            (Self::Whole | Self::Unknown, _) | (_, Self::Whole | Self::Unknown) => Self::Whole,
            (Self::Presence, need) | (need, Self::Presence) => need,
            (Self::Parts(mut left), Self::Parts(mut right)) => {
                let mut keys = Vec::new();
                for (key, need) in left.keys.drain(..) {
                    let also = match right.keys.iter().position(|(name, _)| *name == key) {
                        Some(index) => right.keys.remove(index).1,
                        None => right.members.clone(),
                    };
                    keys.push((key, need.and(also)));
                }
                keys.extend(
                    right.keys.into_iter().map(|(key, need)| (key, need.and(left.members.clone()))),
                );
                let sieve = match (&left.elements, &right.elements) {
                    (Self::Nothing, _) => right.sieve,
                    (_, Self::Nothing) => left.sieve,
                    _ => None,
                };
                Self::parts(
                    keys,
                    left.members.and(right.members),
                    left.elements.and(right.elements),
                )
                .sieved(sieve.as_deref())
            }
        }
    }

    fn parts(keys: Vec<(String, Self)>, members: Self, elements: Self) -> Self {
        let need = Self::Parts(Box::new(Parts { keys, members, elements, sieve: None }));
        if need.size() > Self::LARGEST { Self::Whole } else { need }
    }

    fn size(&self) -> usize {
        let Self::Parts(parts) = self else { return 0 };
        let keys: usize = parts.keys.iter().map(|(_, need)| 1 + need.size()).sum();
        1 + keys + parts.members.size() + parts.elements.size()
    }
}
