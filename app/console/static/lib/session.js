// The API key, kept until the tab is closed. The server's links bring it in the fragment, which no request carries.

const STORED_AS = "tallywood-key";

export const storedKey = () => sessionStorage.getItem(STORED_AS);
export const storeKey = (key) => sessionStorage.setItem(STORED_AS, key);
export const forgetKey = () => sessionStorage.removeItem(STORED_AS);

/** Whether the address held a key. It is taken out, so that it is neither bookmarked nor shared. */
function takeKeyFromLink() {
  const key = location.hash.match(/^#key=([\w-]+)$/)?.[1];
  if (!key) return false;
  storeKey(key);
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

takeKeyFromLink();
// A link pasted over the open page changes only the fragment.
addEventListener("hashchange", () => takeKeyFromLink() && location.reload());
