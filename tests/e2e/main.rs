mod admin_access;
mod admin_agents;
mod admin_api;
mod proxy;
mod rollout;
mod store_faults;
mod tools;
