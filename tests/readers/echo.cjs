// Two users of Laravel Echo and their application. The arguments are the ports of their servers.
// It prints the name of each part that has passed.

const assert = require('node:assert/strict');
const Application = require('pusher');
const Pusher = require('pusher-js');

const ports = process.argv.slice(2).map(Number);
const credentials = { appId: '7', key: 'key', secret: 'secret', host: '127.0.0.1', port: ports[1] };
const application = new Application({ ...credentials, encryptionMasterKeyBase64: btoa('k'.repeat(32)) });

let Echo, ann, bob;

function connect(id, port, signer = application, key = 'key') {
    const authorize = ({ socketId, channelName }, done) => {
        const user = channelName.startsWith('presence-') ? { user_id: id, user_info: { name: `user ${id}` } } : undefined;
        done(null, signer.authorizeChannel(socketId, channelName, user));
    };
    return new Echo({
        broadcaster: 'reverb', Pusher, key, wsHost: '127.0.0.1', wsPort: port,
        forceTLS: false, enabledTransports: ['ws'], withoutInterceptors: true,
        channelAuthorization: { customHandler: authorize },
        userAuthentication: { customHandler: ({ socketId }, done) => done(null, signer.authenticateUser(socketId, { id })) },
    });
}

const next = (register) => new Promise((resolve) => register(resolve));
const joined = (channel) => next((done) => channel.subscribed(() => done(channel)));
const heard = (channel, event) => next((done) => channel.listen(event, done));
const ask = async (path, params) => (await application.get({ path, params })).json();

async function until(holds) {
    while (!await holds()) await next((done) => setTimeout(done, 10));
}

const parts = {
    async public() {
        const channels = await Promise.all([ann, bob].map((echo) => joined(echo.channel('orders'))));
        const first = channels.map((channel) => heard(channel, 'Shipped'));
        await application.trigger('orders', 'App\\Events\\Shipped', { id: 1 }, { socket_id: ann.socketId() });
        await application.triggerBatch([{ channel: 'orders', name: 'App\\Events\\Shipped', data: { id: 'é2' } }]);
        assert.deepEqual(await Promise.all(first), [{ id: 'é2' }, { id: 1 }]);
        await until(async () => (await ask('/channels/orders', { info: 'subscription_count' })).subscription_count === 2);
        assert.deepEqual(await ask('/channels'), { channels: { orders: {} } });
    },

    async private() {
        const [own, other] = await Promise.all([ann, bob].map((echo) => joined(echo.private('chat.1'))));
        const [event, whisper] = [heard(own, '.said'), next((done) => other.listenForWhisper('typing', done))];
        own.whisper('typing', { name: 'Ann' });
        await application.trigger(['private-chat.1', 'elsewhere'], 'said', { text: 'hi' });
        assert.deepEqual([await event, await whisper], [{ text: 'hi' }, { name: 'Ann' }]);
    },

    async encrypted() {
        const event = heard(await joined(ann.encryptedPrivate('vault')), '.opened');
        await application.trigger('private-encrypted-vault', 'opened', { code: 1234 });
        assert.deepEqual(await event, { code: 1234 });
    },

    async presence() {
        const room = ann.join('room');
        assert.deepEqual(await next((done) => room.here(done)), [{ name: 'user 1' }]);
        await until(async () => (await ask('/channels/presence-room/users')).users.length === 1);
        const [joining, leaving] = [next((done) => room.joining(done)), next((done) => room.leaving(done))];
        assert.deepEqual(await next((done) => bob.join('room').here(done)), [{ name: 'user 1' }, { name: 'user 2' }]);
        assert.deepEqual(await joining, { name: 'user 2' });
        const sender = next((done) => room.listenForWhisper('wave', (_, metadata) => done(metadata)));
        bob.join('room').whisper('wave', {});
        assert.deepEqual(await sender, { user_id: '2' });
        const listed = await ask('/channels', { filter_by_prefix: 'presence-', info: 'user_count' });
        assert.deepEqual(listed, { channels: { 'presence-room': { user_count: 2 } } });
        bob.leave('room');
        assert.deepEqual(await leaving, { name: 'user 2' });
    },

    async user() {
        const client = ann.connector.pusher;
        client.signin();
        await until(() => client.user.serverToUserChannel?.subscribed);
        const event = next((done) => client.user.bind('note', done));
        await application.sendToUser('1', 'note', { text: 'for Ann' });
        assert.deepEqual(await event, { text: 'for Ann' });
        await application.terminateUserConnections('1');
        await until(() => client.connection.state === 'disconnected');
        assert.equal(bob.connector.pusher.connection.state, 'connected');
    },

    async refusals() {
        const forger = new Application({ ...credentials, secret: 'guess' });
        await assert.rejects(forger.trigger('orders', 'forged', {}), { status: 401 });
        const refusal = await next((done) => connect('3', ports[1], forger).private('chat.1').error(done));
        assert.equal(refusal.status, 401);
        const stranger = connect('3', ports[1], application, 'other').connector.pusher;
        assert.equal((await next((done) => stranger.connection.bind('error', done))).error.data.code, 4001);
    },
};

setTimeout(() => assert.fail('timed out'), 60_000);
(async () => {
    // Node.js cannot load Echo's CommonJS build, and `import` does not search NODE_PATH.
    Echo = (await import(`${process.env.NODE_PATH}/laravel-echo/dist/echo.js`)).default;
    [ann, bob] = [connect('1', ports[0]), connect('2', ports[1])];
    for (const [name, part] of Object.entries(parts)) {
        await part();
        process.stdout.write(`${name} `);
    }
    process.exit(0);
})();
