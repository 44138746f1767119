// Calls to the control API that serves this page.

/** The token is kept here and nowhere else. */
export const session = { token: '' };

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Resolves with the answer's text, or rejects with an ApiError.
 * @param {string} path
 * @param {{ method?: string, body?: object, timeout?: number }} [options]
 */
export async function call(path, { method, body, timeout = 30000 } = {}) {
  let response, text;
  try {
    response = await fetch(new URL(path, location.origin + location.pathname), {
      method,
      body: body && JSON.stringify(body),
      headers: session.token ? { authorization: `Bearer ${session.token}` } : {},
      signal: AbortSignal.timeout(timeout),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, 'the gateway did not answer');
  }
  if (response.ok) return text;
  throw new ApiError(response.status, response.headers.has('x-rivet-error')
    ? JSON.parse(text).message : `the answer had status ${response.status}`);
}

/** @param {unknown} error */
export const reason = (error) => /** @type {Error} */ (error).message;
