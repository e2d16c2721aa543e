//! Claiming the box, and signing in and out.

use askama::Template;
use axum::response::{IntoResponse, Response};
use http::header::SET_COOKIE;

use crate::account::{SESSION_DAYS, SHORTEST_PASSWORD};
use crate::visit::{Visit, go_to, show};
use crate::{Panel, Result};

#[derive(Template)]
#[template(path = "entry.html")]
struct Entry<'a> {
    v: &'a Visit,
    is_claimed: bool,
}

pub fn page(panel: &Panel, visit: Visit) -> Result<Response> {
    match visit.session {
        Some(_) => go_to(destination(&visit)),
        None => show(Entry { v: &visit, is_claimed: panel.account.claim_code()?.is_none() }),
    }
}

pub fn claim(panel: &Panel, mut visit: Visit) -> Result<Response> {
    if !check_new_password(&mut visit) {
        return page(panel, visit);
    }
    panel.attempts.allow(visit.arrival.peer)?;
    match panel.account.claim(visit.field("code"), visit.field("password"))? {
        true => sign_in(panel, &visit, "/connect"),
        false => page(panel, visit.saying("code", "That is not the claim code.", "认领码不正确。")),
    }
}

pub fn login(panel: &Panel, visit: Visit) -> Result<Response> {
    panel.attempts.allow(visit.arrival.peer)?;
    match panel.account.is_password(visit.field("password"))? {
        true => sign_in(panel, &visit, destination(&visit)),
        false => page(panel, visit.saying("password", "That is not the password.", "密码不正确。")),
    }
}

pub fn logout(panel: &Panel, visit: Visit) -> Result<Response> {
    panel.account.sign_out(visit.session.as_deref().unwrap_or_default(), &visit.origin)?;
    with_cookie(&visit, "", 0, "/login")
}

/// Whether it is fit, and was typed the same twice.
pub fn check_new_password(visit: &mut Visit) -> bool {
    let problem = match visit.field("password") {
        short if short.chars().count() < SHORTEST_PASSWORD => {
            ("password", visit.t("Use at least 8 characters.", "请至少使用 8 个字符。"))
        }
        other if other != visit.field("again") => {
            ("again", visit.t("The two passwords differ.", "两次输入的密码不一致。"))
        }
        _ => return true,
    };
    visit.problems.insert(problem.0, problem.1.to_owned());
    false
}

pub fn sign_in(panel: &Panel, visit: &Visit, next: &str) -> Result<Response> {
    let token = panel.account.sign_in(&visit.origin)?;
    panel.cite_here();
    with_cookie(visit, &token, SESSION_DAYS * 86_400, next)
}

/// Lax, so that a citation opens its page without signing in again.
fn with_cookie(visit: &Visit, token: &str, seconds: u64, next: &str) -> Result<Response> {
    let secure = if visit.arrival.is_lan { "; Secure" } else { "" };
    let cookie =
        format!("{}={token}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", visit.session_cookie());
    Ok(([(SET_COOKIE, cookie)], go_to(next)?).into_response())
}

/// Only a page of ours.
fn destination(visit: &Visit) -> &str {
    let next = visit.field("next");
    let is_ours =
        next.starts_with('/') && !next.starts_with("//") && next.bytes().all(|c| c.is_ascii_graphic() && c != b'\\');
    if is_ours { next } else { "/" }
}
