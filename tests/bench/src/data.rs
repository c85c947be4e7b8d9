//! A shop's orders, made from a seed, with the facts about them that the answers are checked against.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use toolcell_harness::Folder;

use crate::program::Program;

pub const KB: usize = 1000;
pub const MB: usize = 1000 * KB;

const SEED: u64 = 1815;
const STATUSES: [&str; 5] = ["paid", "paid", "shipped", "pending", "refunded"];
const FIRST_NAMES: [&str; 8] = ["Ada", "Zoë", "José", "美咲", "Olu", "Björn", "Priya", "Дмитрий"];
const LAST_NAMES: [&str; 6] = ["Müller", "O'Neil", "Nguyễn", "Smith", "García", "Kowalski"];
const PLACES: [(&str, &str); 8] = [
    ("São Paulo", "BR"),
    ("Zürich", "CH"),
    ("Berlin", "DE"),
    ("London", "GB"),
    ("東京", "JP"),
    ("Lagos", "NG"),
    ("Austin", "US"),
    ("Seattle", "US"),
];
const NOTES: [&str; 4] = [
    "Leave it at the \"blue\" door.\nRing twice.",
    "Invoice to C:\\Users\\office\\2026\tcopy",
    "Gift 🎁, no receipt please",
    "See https://shop.example/help?topic=returns&lang=en",
];
const TAGS: [&str; 5] = ["web", "mobile", "first-order", "express", "coupon"];

/// The folder that the programs run in. Each input is made when a row first asks for it.
#[derive(Default)]
pub struct Data {
    pub folder: Folder,
    orders: RefCell<BTreeMap<usize, Rc<Orders>>>,
}

#[derive(Default)]
pub struct Orders {
    /// Each order as compact JSON.
    pub lines: Vec<String>,
    pub paid_over_100: usize,
    pub refunded: usize,
    pub count_by_country: BTreeMap<String, usize>,
    pub units_by_status: BTreeMap<String, u64>,
}

impl Data {
    /// The root of every policy.
    pub fn root(&self) -> String {
        self.folder.mkdir("data")
    }

    pub fn orders(&self, bytes: usize) -> Rc<Orders> {
        let mut made = self.orders.borrow_mut();
        made.entry(bytes).or_insert_with(|| Rc::new(Orders::generate(bytes))).clone()
    }

    /// The path of a file that holds the orders as one document.
    pub fn document(&self, bytes: usize) -> String {
        self.file(&format!("orders-{bytes}.json"), || self.orders(bytes).document())
    }

    /// The path of a file that holds the orders as JSON Lines.
    pub fn lines(&self, bytes: usize) -> String {
        self.file(&format!("orders-{bytes}.jsonl"), || self.orders(bytes).json_lines())
    }

    pub fn file(&self, name: &str, content: impl FnOnce() -> String) -> String {
        let name = format!("data/{name}");
        let path = self.folder.path(&name);
        if Path::new(&path).exists() { path } else { self.folder.write(&name, content()) }
    }

    /// A glob for `count` files, a hundred to a folder, whose orders have the ids from 0 up.
    pub fn tree(&self, count: usize) -> String {
        let mut rng = Rng::with_seed(SEED);
        for id in 0..count {
            let name = format!("tree-{count}/{:03}/{id:05}.json", id / 100);
            self.file(&name, || format!("{}\n", order(id, &mut rng)));
        }
        format!("{}/tree-{count}/**/*.json", self.root())
    }

    /// The path of a git repository with 30 commits.
    pub fn repository(&self) -> Result<String> {
        let path = self.folder.mkdir("data/repository");
        let git = |arguments: &[&str]| {
            let identity =
                ["-C", &path, "-c", "user.name=Shop", "-c", "user.email=shop@example.org"];
            Program::new("git", &identity).with(arguments).run()
        };
        git(&["init", "--quiet", "--initial-branch=main"])?;
        for (number, line) in self.orders(MB).lines.iter().take(30).enumerate() {
            self.folder.write("data/repository/latest.json", line);
            git(&["add", "."])?;
            git(&["commit", "--quiet", "--message", &format!("Record order {number}")])?;
        }
        Ok(path)
    }
}

impl Orders {
    fn generate(bytes: usize) -> Self {
        let (mut orders, mut rng, mut size) = (Self::default(), Rng::with_seed(SEED), 0);
        while size < bytes {
            let order = order(orders.lines.len(), &mut rng);
            let text = |value: &Value| value.as_str().expect("a string").to_owned();
            let (status, country) =
                (text(&order["status"]), text(&order["customer"]["address"]["country"]));
            orders.paid_over_100 +=
                usize::from(status == "paid" && order["total"].as_f64() > Some(100.0));
            orders.refunded += usize::from(status == "refunded");
            *orders.count_by_country.entry(country).or_default() += 1;
            *orders.units_by_status.entry(status).or_default() +=
                order["units"].as_u64().expect("a count");
            let line = order.to_string();
            size += line.len() + 1;
            orders.lines.push(line);
        }
        orders
    }

    pub fn document(&self) -> String {
        format!("{{\"shop\":\"Café Nord\",\"orders\":[{}]}}\n", self.lines.join(","))
    }

    pub fn json_lines(&self) -> String {
        self.lines.join("\n") + "\n"
    }
}

fn order(id: usize, rng: &mut Rng) -> Value {
    let basket: Vec<_> =
        (0..rng.usize(1..=4)).map(|_| (rng.u64(1..=3), rng.u64(99..6000))).collect();
    let money = |cents: u64| cents as f64 / 100.0;
    let items: Vec<_> = basket
        .iter()
        .map(|&(units, cents)| {
            let sku = format!("{}-{:05}", rng.uppercase(), rng.u32(..100_000));
            json!({"sku": sku, "units": units, "price": money(cents)})
        })
        .collect();
    let (city, country) = pick(rng, &PLACES);
    let mut degrees = |most: i32| f64::from(rng.i32(1000..most * 100_000)) / 100_000.0;
    let geo = [degrees(90), -degrees(180)];
    let (month, day, hour, minute) = (rng.u8(1..=12), rng.u8(1..=28), rng.u8(..24), rng.u8(..60));
    json!({
        "id": id,
        "reference": format!("{:032x}", rng.u128(..)),
        "created": format!("2026-{month:02}-{day:02}T{hour:02}:{minute:02}:00Z"),
        "status": pick(rng, &STATUSES),
        "customer": {
            "name": format!("{} {}", pick(rng, &FIRST_NAMES), pick(rng, &LAST_NAMES)),
            "email": format!("user{}@example.org", rng.u32(..1_000_000)),
            "verified": rng.bool(),
            "address": {"city": city, "country": country, "geo": geo},
        },
        "items": items,
        "units": basket.iter().map(|(units, _)| units).sum::<u64>(),
        "total": money(basket.iter().map(|(units, cents)| units * cents).sum()),
        "note": (rng.u8(..3) == 0).then(|| pick(rng, &NOTES)),
        "tags": TAGS.iter().filter(|_| rng.u8(..3) == 0).collect::<Vec<_>>(),
    })
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
