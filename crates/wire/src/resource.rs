//! An xDS resource, encoded once and shared by every connection that is sent it.

mod patch;

use std::borrow::Cow;
use std::fmt;
use std::hint::black_box;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use mizzen_collections::Text;
use prost::Message;

pub use self::patch::Samples;

/// A hash of a resource's encoding, so equal content has one version on every replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version(u64);

impl Version {
    pub fn of(bytes: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(bytes))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl FromStr for Version {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

/// A named, encoded protobuf message. Cloning it copies a pointer.
#[derive(Clone)]
pub struct Resource(Arc<Encoded>);

struct Encoded {
    version: Version,
    name: Text,
    head: Bytes,
    rest: Rest,
    dependencies: Names,
}

enum Rest {
    Nothing,
    Parts(Box<Parts>),
    /// What `head` is a patch of, and the size of the result.
    Sample(Arc<Bytes>, u32),
}

/// Encoded fields that follow `head`, and that other resources may hold too.
struct Parts {
    all: Box<[Resource]>,
    size: usize,
}

#[derive(Clone)]
enum Names {
    One(Text),
    Others(Box<[Text]>),
}

impl From<Box<[Text]>> for Names {
    fn from(names: Box<[Text]>) -> Self {
        if let [only] = &*names { Self::One(only.clone()) } else { Self::Others(names) }
    }
}

impl Encoded {
    fn dependencies(&self) -> &[Text] {
        match &self.dependencies {
            Names::One(only) => std::slice::from_ref(only),
            Names::Others(names) => names,
        }
    }
}

/// One piece of an encoding.
#[derive(Clone, Copy)]
pub struct Chunk<'a>(&'a Encoded);

impl<'a> Chunk<'a> {
    pub fn len(self) -> usize {
        match self.0.rest {
            Rest::Sample(_, size) => size as usize,
            _ => self.0.head.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.0.head.is_empty()
    }

    /// Those of a [condensed](Samples::condense) resource are put together at each call.
    pub fn bytes(self) -> Cow<'a, [u8]> {
        if !matches!(self.0.rest, Rest::Sample(..)) {
            return Cow::Borrowed(&self.0.head[..]);
        }
        let mut bytes = Vec::with_capacity(self.len());
        self.append_to(&mut bytes);
        Cow::Owned(bytes)
    }

    pub fn append_to(self, buffer: &mut Vec<u8>) {
        match &self.0.rest {
            Rest::Sample(sample, _) => patch::expand(self.0, sample, buffer),
            _ => buffer.extend_from_slice(&self.0.head),
        }
    }

    /// Brings what [`append_to`](Self::append_to) reads into the processor's cache. Done for many
    /// chunks in a row, their waits for memory overlap.
    pub fn prefetch(self) {
        let touch = |bytes: &[u8]| _ = black_box([bytes.first().copied(), bytes.last().copied()]);
        touch(&self.0.head);
        if matches!(self.0.rest, Rest::Sample(..)) {
            self.0.names().into_iter().for_each(touch);
        }
    }
}

impl Resource {
    pub fn encode(name: Text, message: &impl Message) -> Self {
        Self::new(name, message.encode_to_vec().into(), Box::default())
    }

    /// `dependencies` names the resources of other types that `body` refers to: the policies of a
    /// workload, the clusters of a listener or a route, the load assignment of a cluster.
    pub fn new(name: Text, body: Bytes, dependencies: Box<[Text]>) -> Self {
        Self(Arc::new(Encoded {
            version: Version::of(&body),
            name,
            head: body,
            rest: Rest::Nothing,
            dependencies: dependencies.into(),
        }))
    }

    /// `message` as one entry of the repeated field `number`, for [`assemble`](Self::assemble).
    pub fn part(
        name: Text,
        number: u32,
        message: &impl Message,
        dependencies: Box<[Text]>,
    ) -> Self {
        let mut body = Vec::with_capacity(prost::encoding::message::encoded_len(number, message));
        prost::encoding::message::encode(number, message, &mut body);
        Self::new(name, body.into(), dependencies)
    }

    /// `head` followed by `parts`, whose bytes are not copied. Repeated fields concatenate.
    pub fn assemble(name: Text, head: &impl Message, parts: Box<[Resource]>) -> Self {
        Self::from_parts(name, head.encode_to_vec(), parts, Box::default())
    }

    /// The same with a head that is encoded already, and that depends on `dependencies`.
    pub fn from_parts(
        name: Text,
        head: Vec<u8>,
        parts: Box<[Resource]>,
        dependencies: Box<[Text]>,
    ) -> Self {
        let mut digest = head.clone();
        let mut size = 0;
        for part in &parts {
            digest.extend(part.version().0.to_le_bytes());
            size += Chunk(&part.0).len();
        }
        Self(Arc::new(Encoded {
            version: Version::of(&digest),
            name,
            head: head.into(),
            rest: Rest::Parts(Box::new(Parts { all: parts, size })),
            dependencies: dependencies.into(),
        }))
    }

    pub fn name(&self) -> &Text {
        &self.0.name
    }

    pub fn version(&self) -> Version {
        self.0.version
    }

    /// The encoded fields that come before its [`parts`](Self::parts).
    pub fn head(&self) -> Cow<'_, [u8]> {
        Chunk(&self.0).bytes()
    }

    /// That of the encoding, in bytes.
    pub fn size(&self) -> usize {
        let of_parts = if let Rest::Parts(parts) = &self.0.rest { parts.size } else { 0 };
        Chunk(&self.0).len() + of_parts
    }

    /// The encoding, piece by piece.
    pub fn chunks(&self) -> impl Iterator<Item = Chunk<'_>> + Clone {
        self.chunks_from(0)
    }

    /// The chunks from the one at `first` on, without passing over those before it.
    pub fn chunks_from(&self, first: usize) -> impl Iterator<Item = Chunk<'_>> + Clone {
        let (own, parts) = ((first == 0).then_some(self), &self.parts()[first.saturating_sub(1)..]);
        own.into_iter().chain(parts).map(|piece| Chunk(&piece.0))
    }

    /// The whole encoding. For an assembled or condensed resource this is a copy.
    pub fn body(&self) -> Bytes {
        if matches!(self.0.rest, Rest::Nothing) {
            return self.0.head.clone();
        }
        let mut body = Vec::with_capacity(self.size());
        self.chunks().for_each(|chunk| chunk.append_to(&mut body));
        body.into()
    }

    /// Its own and its parts', possibly more than once.
    pub fn dependencies(&self) -> impl Iterator<Item = &Text> {
        self.pieces().flat_map(Encoded::dependencies)
    }

    /// What the pieces in which it differs from `earlier` depend on, and those that they replace
    /// did not, in no set order. The parts that the two begin and end with are not read.
    pub fn dependencies_since<'a>(&'a self, earlier: &Self) -> Vec<&'a Text> {
        let (mut new, mut old) = (self.parts(), earlier.parts());
        let is_same = |(new, old): &(&Self, &Self)| Arc::ptr_eq(&new.0, &old.0);
        let leading = new.iter().zip(old).take_while(is_same).count();
        (new, old) = (&new[leading..], &old[leading..]);
        let trailing = new.iter().rev().zip(old.iter().rev()).take_while(is_same).count();
        let (new, old) = (&new[..new.len() - trailing], &old[..old.len() - trailing]);

        // A text is known by its address, so no characters are read.
        let address = |name: &Text| name.as_ptr();
        let changed = [self].into_iter().chain(new).flat_map(|piece| piece.0.dependencies());
        let mut added = Vec::from_iter(changed);
        added.sort_unstable_by_key(|name| address(name));
        added.dedup();
        let mut is_named = vec![false; added.len()];
        for name in [earlier].into_iter().chain(old).flat_map(|piece| piece.0.dependencies()) {
            if let Ok(found) = added.binary_search_by_key(&address(name), |name| address(name)) {
                is_named[found] = true;
            }
        }
        added
            .into_iter()
            .zip(is_named)
            .filter_map(|(name, named)| (!named).then_some(name))
            .collect()
    }

    pub fn decode<M: Message + Default>(&self) -> Result<M, prost::DecodeError> {
        M::decode(self.body())
    }

    /// Whether anything else holds this resource.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn parts(&self) -> &[Resource] {
        match &self.0.rest {
            Rest::Parts(parts) => &parts.all,
            _ => &[],
        }
    }

    fn pieces(&self) -> impl Iterator<Item = &Encoded> + Clone {
        [self].into_iter().chain(self.parts()).map(|piece| &*piece.0)
    }
}

/// Without the encoding, which may hold a private key.
impl fmt::Debug for Resource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} at {}", self.name(), self.version())
    }
}

/// Proxies tell resources apart by version, so that is enough here too.
impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.version() == other.version() && self.name() == other.name())
    }
}

impl Eq for Resource {}

/// The ways, other than by name, in which a client that asks on demand can come to want a resource.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handles {
    /// Other names for it.
    pub aliases: Vec<Text>,
    /// The resources that bring it along.
    pub parents: Vec<Text>,
    /// The node whose proxy gets it unasked.
    pub node: Option<Text>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_is_new_only_if_no_replaced_part_named_it() {
        let part = |names: &str| {
            let dependencies = names.split(' ').map(Text::from).collect();
            Resource::new(Text::default(), names.to_owned().into(), dependencies)
        };
        let (first, last) = (part("a b"), part("z"));
        let table = |middle: &[&str]| {
            let parts = [first.clone()].into_iter().chain(middle.iter().map(|names| part(names)));
            Resource::assemble("table".into(), &(), parts.chain([last.clone()]).collect())
        };
        let added = |old: &[&str], new: &[&str]| {
            let new = table(new);
            let mut added = new.dependencies_since(&table(old));
            added.sort();
            String::from_iter(added.into_iter().map(Text::as_str))
        };
        assert_eq!(added(&["c"], &["c"]), "");
        assert_eq!(added(&["c"], &[]), "");
        assert_eq!(added(&[], &["a d d"]), "ad");
        assert_eq!(added(&["c", "d"], &["e d", "f c"]), "ef");
        assert_eq!(part("a b").dependencies_since(&part("b")), [&Text::from("a")]);
    }
}
