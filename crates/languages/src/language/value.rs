/// An argument or a result of a call, in a form that all languages share.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    /// An optional argument that is left out, or JavaScript's `undefined`.
    Absent,
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Char(char),
    Text(String),
    Bytes(Vec<u8>),
    /// A value without parts, such as a date or a member of an enum. `text` shows it and `code` rebuilds it. If the two
    /// are the same, the numbers in them may be varied.
    Atom {
        text: String,
        code: String,
    },
    /// A value that could not be copied, or that differs from run to run. It is taken to equal any other.
    Opaque,
    /// The group with this id, which came earlier in the same value.
    Same(u32),
    Group(Group),
}

/// A value that holds others.
#[derive(Debug, Clone, PartialEq)]
pub struct Group {
    pub kind: GroupKind,
    /// The number by which a [`Value::Same`] refers to this group, or 0.
    pub id: u32,
    /// The name of the group's type, if the kind does not say it.
    pub label: String,
    /// The members. If the kind [has keys](GroupKind::has_keys), each key is followed by its value.
    pub items: Vec<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum GroupKind {
    List,
    /// A list whose length is fixed.
    Tuple,
    Set,
    Map,
    /// An instance of a class or a struct, by its fields. See [`Group::is_private`].
    Object,
    /// A value or none, as an `Option` or a pointer holds.
    Optional,
    /// The arguments with which to call the constructor of the type that the label names.
    New,
    /// An object, and the arguments with which the method that the label names is first called on it.
    After,
    /// A stand-in for an object of unknown type, with just the members that a function uses.
    Stub,
    /// A stand-in for a function: what it returns, and then the arguments of each call that it has had.
    Callback,
}

impl GroupKind {
    pub fn has_keys(self) -> bool {
        matches!(self, Self::Map | Self::Object | Self::Stub)
    }
}

impl Group {
    /// Each key with its value. Only for a kind that has keys.
    pub fn entries(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.items.as_chunks().0.iter().map(|[key, value]| (key, value))
    }

    /// Whether an object's field is private. A runtime puts `-` before a name that would not show it.
    pub fn is_private(field: &str) -> bool {
        field.starts_with(['_', '#', '-'])
    }
}

impl Value {
    pub fn group(kind: GroupKind, items: Vec<Self>) -> Self {
        Self::labelled(kind, "", items)
    }

    pub fn labelled(kind: GroupKind, label: &str, items: Vec<Self>) -> Self {
        Self::Group(Group { kind, id: 0, label: label.into(), items })
    }

    /// An atom that the expression `code` gives.
    pub fn code(code: impl Into<String>) -> Self {
        let code = code.into();
        Self::Atom { text: code.clone(), code }
    }

    /// The members of a group. Any other value has none.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Group(group) => &group.items,
            _ => &[],
        }
    }

    /// The text of a key or of a field's name. Empty for any other value.
    pub fn as_text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            _ => "",
        }
    }

    /// This value and all that it holds, outer ones first.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || {
            let next = waiting.pop()?;
            waiting.extend(next.items().iter().rev());
            Some(next)
        })
    }

    /// Whether the value can be written down whole, as a literal or a constructor's call.
    pub fn is_plain(&self) -> bool {
        self.parts().all(|part| match part {
            Self::Group(group) => {
                !matches!(group.kind, GroupKind::Object | GroupKind::After | GroupKind::Stub | GroupKind::Callback)
            }
            Self::Opaque | Self::Same(_) => false,
            _ => true,
        })
    }
}
