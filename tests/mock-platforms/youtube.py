"""The YouTube side: watch page, player, search and comment calls, captions and media."""
import json
import re
from urllib.parse import urlencode

from common import Reply, as_json, as_text, chapters, redirect

ITAGS = {144: 160, 240: 133, 360: 134, 480: 135, 720: 136, 1080: 137}
CHANNEL = 'UCmockmockmockmockmock00'
NEWER = 'mockAutoCap'
PLAYABLE = {
    'mockNoCaps0': 'Mock video without captions',
    'mockAutoCap': 'Mock video with automatic captions only',
    'mockDubbed0': 'Mock video with a dubbed default track',
    'mockNeedsJs': 'Mock video that needs a JS runtime',
    'mockAdWait0': 'Mock video with a wait before playback',
    'mockMuxed00': 'Mock video with one muxed file only',
    'mockShort00': 'Mock video whose streams are only its start',
    'mockUnlist0': 'Mock unlisted video',
    'mockLive000': 'Mock live stream',
    'mockTrailer': 'Mock trailer of a paid film',
}
GATES = {  # id: status, reason, second line
    'mockPrivate': ('LOGIN_REQUIRED', 'Private video', "Sign in if you've been granted access to this video"),
    'mockAgeGate': ('LOGIN_REQUIRED', 'Sign in to confirm your age', 'This video may be inappropriate for some users.'),
    'mockMembers': ('UNPLAYABLE', 'Join this channel to get access to members-only content like this video, '
                                  'and other exclusive perks.', None),
    'mockPaid000': ('UNPLAYABLE', 'This video requires payment to watch.', None),
    'mockPaidTrl': ('UNPLAYABLE', 'This video requires payment to watch.', None),
    'mockGeo0000': ('UNPLAYABLE', 'Video unavailable', 'The uploader has not made this video available in your country'),
    'mockBotChk0': ('LOGIN_REQUIRED', 'Sign in to confirm you’re not a bot', 'This helps protect our community. Learn more'),
    'mockRemoved': ('ERROR', 'Video unavailable', 'This video has been removed by the uploader'),
    'mockRateLim': ('UNPLAYABLE', 'Video unavailable', "This content isn't available, try again later."),
    'mockSoon000': ('LIVE_STREAM_OFFLINE', 'This live event will begin in 3 hours.', None),
}
# The smallest script yt-dlp's challenge solver accepts. The answer to an `n` value is its reverse.
PLAYER_JS = '''(function(){
var config={signatureTimestamp:%s};
var Link=function(){this.values={}};
Link.prototype.set=function(k,v){this.values[k]=v};
Link.prototype.get=function(k){return this.values[k]};
Link.prototype.solve=function(){if(this.values.n)this.values.n=this.values.n.split("").reverse().join("")};
var build=function(url,name,sig){var link=new Link();link.set("alr","yes");link.set(name,sig);return link};
}).call(this);'''
N_CHALLENGE = 'devlos'


def config(client):
    return '<script>ytcfg.set({});</script>'.format(json.dumps({
        'PLAYER_JS_URL': '/s/player/0123abcd/player_ias.vflset/en_US/base.js', 'VISITOR_DATA': 'bW9jaw',
        'INNERTUBE_CONTEXT': {'client': {'clientName': client, 'clientVersion': '2.20260101.00.00'}}}))


def text(value):
    return {'simpleText': value}


def continuation(token):
    return {'continuationCommand': {'token': token}}


class YouTube:
    def __init__(self, world):
        self.world = world
        self.videos = {f'mockVideo{n:02}': (f'Mock video {n}', m) for n, m in enumerate(world.media, 1)}
        self.videos.update({vid: (title, world.media[0]) for vid, title in PLAYABLE.items()})

    def handle(self, r):
        if r.host.endswith('.googlevideo.com'):
            return self.media(r)
        if r.host == 'youtu.be':
            return redirect('https://www.youtube.com/watch?' + urlencode({'v': r.path[1:], **r.query}))
        if r.path == '/watch':
            return self.watch_page(r.query.get('v', ''))
        if client := {'': 'WEB', 'tv': 'TVHTML5', 'embed': 'WEB_EMBEDDED_PLAYER'}.get(r.path.split('/')[1]):
            return as_text(config(client))
        if r.path.startswith('/s/player/'):
            return as_text(PLAYER_JS % ('20800001' if 'tcl' in r.path else '20800'), 'text/javascript')
        if r.path == '/youtubei/v1/player':
            return as_json(self.player(r.body['videoId'], r.body['context']['client']['clientName']))
        if r.path == '/youtubei/v1/next':
            token = r.body.get('continuation')
            return as_json(self.comments(token) if token else self.page_data(r.body['videoId']))
        if r.path == '/youtubei/v1/search':
            return as_json(self.search(r.body['query']))
        if r.path == '/api/timedtext':
            return self.captions(r.query)
        return Reply(404)

    def watch_page(self, vid):
        return as_text(f'<html><body>{config("WEB")}'
                       f'<script>var ytInitialPlayerResponse = {json.dumps(self.player(vid, "WEB"))};</script>'
                       f'<script>var ytInitialData = {json.dumps(self.page_data(vid))};</script></body></html>')

    def player(self, vid, client):
        needs_js = client.startswith(('TV', 'WEB', 'MWEB'))
        gate = GATES.get(vid)
        if vid == 'mockAgeGate' and client == 'WEB_EMBEDDED_PLAYER':
            gate = None  # lets a test notice a client list that would get past an age gate
        elif vid == 'mockNeedsJs' and not needs_js:
            gate = ('UNPLAYABLE', 'This video is not available', None)
        elif not gate and vid not in self.videos:
            gate = ('ERROR', 'This video is unavailable', None)
        if gate:
            screen = {'playerErrorMessageRenderer': {'reason': text(gate[1]), 'subreason': text(gate[2])}}
            if vid == 'mockPaidTrl':
                screen = {'playerLegacyDesktopYpcTrailerRenderer': {'trailerVideoId': 'mockTrailer'}}
            return {'playabilityStatus': {'status': gate[0], 'reason': gate[1], 'errorScreen': screen}}

        title, media = self.videos.get(vid, ('Mock age-restricted video', self.world.media[0]))
        live = vid == 'mockLive000'
        streams = {'expiresInSeconds': str(self.world.url_seconds)}
        if live:
            streams['hlsManifestUrl'] = 'https://manifest.googlevideo.com/api/manifest/hls_variant/file/index.m3u8'
        else:
            formats = self.formats(vid, self.world.excerpt if vid == 'mockShort00' else media, needs_js)
            streams['formats' if vid == 'mockMuxed00' else 'adaptiveFormats'] = formats
        answer = {
            'playabilityStatus': {'status': 'OK', 'playableInEmbed': True},
            'streamingData': streams,
            'videoDetails': {
                'videoId': vid, 'title': title, 'lengthSeconds': '0' if live else str(round(media.seconds)),
                'channelId': CHANNEL, 'author': 'Mock Channel', 'viewCount': '12345', 'keywords': ['mock', 'test'],
                'shortDescription': 'A stand-in video for offline tests.', 'isPrivate': False,
                'isLive': live, 'isLiveContent': live},
            'microformat': {'playerMicroformatRenderer': {
                'uploadDate': f'{2026 if vid == NEWER else 2025}-03-01T04:00:00-08:00', 'category': 'Education',
                'isFamilySafe': vid != 'mockAgeGate', 'isUnlisted': vid == 'mockUnlist0',
                'ownerProfileUrl': 'http://www.youtube.com/@mockchannel'}},
        }
        if vid not in ('mockNoCaps0', 'mockLive000'):
            answer['captions'] = {'playerCaptionsTracklistRenderer': self.caption_tracks(vid)}
        if vid == 'mockAdWait0':
            answer['adPlacements'] = [{'adPlacementRenderer': {
                'config': {'adPlacementConfig': {'kind': 'AD_PLACEMENT_KIND_START'}},
                'renderer': {'instreamVideoAdRenderer': {'skipOffsetMilliseconds': 5000}}}}]
        return answer

    def formats(self, vid, media, needs_js):
        def entry(itag, stream, kind, **extra):
            query = {'expire': self.world.expiry(), 'itag': itag, 'clen': stream.size, **self.world.ticket(stream)}
            if needs_js:
                query['n'] = N_CHALLENGE
            if vid == 'mockAdWait0':
                query['notbefore'] = query['expire'] - self.world.url_seconds + 4
            return {'itag': itag, 'url': 'https://rr1---sn-mock.googlevideo.com/videoplayback?' + urlencode(query),
                    'mimeType': f'{kind}/mp4; codecs="{stream.codec}"', 'bitrate': stream.bitrate,
                    'contentLength': str(stream.size), 'approxDurationMs': str(round(stream.seconds * 1000)),
                    'initRange': {'start': '0', 'end': str(stream.index_start - 1)},
                    'indexRange': {'start': str(stream.index_start), 'end': str(stream.index_end)}, **extra}

        if vid == 'mockMuxed00':
            return [entry(18, media.muxed, 'video', width=media.muxed.width, height=media.muxed.height, qualityLabel='360p',
                          mimeType=f'video/mp4; codecs="{media.muxed.codec}, mp4a.40.2"', audioQuality='AUDIO_QUALITY_LOW')]
        found = [entry(ITAGS[rung], s, 'video', width=s.width, height=s.height, fps=s.fps, qualityLabel=f'{rung}p',
                       quality={144: 'tiny', 240: 'small', 360: 'medium', 480: 'large'}.get(rung, f'hd{rung}'))
                 for rung, s in media.videos.items()]
        sound = {'quality': 'tiny', 'audioQuality': 'AUDIO_QUALITY_MEDIUM', 'audioSampleRate': '44100', 'audioChannels': 2}
        if vid != 'mockDubbed0':
            return found + [entry(140, media.audio, 'audio', **sound)]
        return found + [
            entry(140, media.dub, 'audio', **sound,
                  audioTrack={'id': 'de-DE.10', 'displayName': 'German (DE)', 'audioIsDefault': True}),
            entry(140, media.audio, 'audio', **sound,
                  audioTrack={'id': 'en-US.4', 'displayName': 'English (US) original', 'audioIsDefault': False})]

    def media(self, r):
        if r.path.startswith('/api/manifest/'):
            return as_text('#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=900000,CODECS="avc1.4d401e,mp4a.40.2",RESOLUTION=640x360\n'
                           'https://manifest.googlevideo.com/api/manifest/hls_playlist/itag/93/index.m3u8\n',
                           'application/vnd.apple.mpegurl')
        if r.query.get('n', N_CHALLENGE[::-1]) != N_CHALLENGE[::-1]:
            return Reply(403)
        return self.world.redeem(r.query, r.query.get('expire'))

    def caption_tracks(self, vid):
        def track(vss, name, **kind):
            query = {'v': vid, 'expire': self.world.expiry(), 'lang': vss[-2:], **kind}
            return {'baseUrl': 'https://www.youtube.com/api/timedtext?' + urlencode(query), 'vssId': vss,
                    'name': text(name), 'languageCode': vss[-2:], 'isTranslatable': True, **kind}

        tracks = {'mockAutoCap': [], 'mockDubbed0': [track('a.de', 'German (auto-generated)', kind='asr')]
                  }.get(vid, [track('.en', 'English')])
        languages = {'en': 'English', 'de': 'German', 'zh-Hans': 'Chinese (Simplified)'}
        return {'captionTracks': tracks + [track('a.en', 'English (auto-generated)', kind='asr')],
                'translationLanguages': [{'languageCode': c, 'languageName': text(n)} for c, n in languages.items()]}

    def captions(self, query):
        if 'tlang' in query:
            return Reply(429)
        if query.get('fmt') != 'json3' or query.get('v') not in self.videos:
            return Reply(404)
        if self.world.faults.take('empty_captions'):
            return as_text('')
        media = self.videos[query['v']][1]
        if query.get('kind') != 'asr':
            events = [{'tStartMs': a, 'dDurationMs': b - a, 'segs': [{'utf8': line}]} for a, b, line in media.cues]
            return as_json({'wireMagic': 'pb3', 'events': events})
        # Automatic tracks roll: a line stays up until the one after next starts, so durations overlap.
        end = round(media.seconds * 1000)
        starts = [cue[0] for cue in media.cues] + [end + 2000] * 2
        events = [{'tStartMs': 0, 'dDurationMs': end, 'id': 1, 'wpWinPosId': 1, 'wsWinStyleId': 1}]
        for i, (a, b, line) in enumerate(media.cues):
            line = line if query.get('lang') == 'en' else 'dies ist die synchronisierte Spur'
            words = re.sub(r'[.,!?]', '', line).lower().split()
            segs = [{'utf8': f' {w}', 'tOffsetMs': (b - a) * k // len(words), 'acAsrConf': 0} if k
                    else {'utf8': w, 'acAsrConf': 0} for k, w in enumerate(words)]
            if i:
                events.append({'tStartMs': a - 10, 'dDurationMs': starts[i + 1] - a + 10, 'wWinId': 1,
                               'aAppend': 1, 'segs': [{'utf8': '\n'}]})
            events.append({'tStartMs': a, 'dDurationMs': starts[i + 2] - a, 'wWinId': 1, 'segs': segs})
        return as_json({'wireMagic': 'pb3', 'events': events})

    def page_data(self, vid):
        sections = [
            {'videoSecondaryInfoRenderer': {'owner': {'videoOwnerRenderer': {
                'title': text('Mock Channel'), 'subscriberCountText': text('1.2K subscribers')}}}},
            {'itemSectionRenderer': {'sectionIdentifier': 'comment-item-section', 'contents': [
                {'continuationItemRenderer': {'continuationEndpoint': continuation('header')}}]}}]
        data = {'contents': {'twoColumnWatchNextResults': {'results': {'results': {'contents': sections}}}}}
        if vid in self.videos and vid not in ('mockNoCaps0', 'mockLive000'):
            marks = [{'macroMarkersListItemRenderer': {'title': text(title), 'timeDescription': text(f'{a // 60}:{a % 60:02}')}}
                     for a, _, title in chapters(self.videos[vid][1].seconds)]
            data['engagementPanels'] = [{'engagementPanelSectionListRenderer': {
                'content': {'macroMarkersListRenderer': {'contents': marks}}}}]
        return data

    def comments(self, token):
        if token == 'header':
            order = [{'title': t, 'serviceEndpoint': continuation('list')} for t in ('Top comments', 'Newest first')]
            items = [{'commentsHeaderRenderer': {'countText': text('30 Comments'), 'sortMenu': {
                'sortFilterSubMenuRenderer': {'subMenuItems': order}}}}]
        else:
            items = [{'commentThreadRenderer': {'comment': {'commentRenderer': {
                'commentId': f'mock{n}', 'contentText': text(f'Comment {n}: see 0:{n:02}'), 'voteCount': text(str(100 - n)),
                'authorText': text(f'@viewer{n}'), 'publishedTimeText': text('2 days ago')}}}} for n in range(1, 31)]
        return {'onResponseReceivedEndpoints': [{'reloadContinuationItemsCommand': {'continuationItems': items}}]}

    def search(self, query):
        owner = {'runs': [{'text': 'Mock Channel', 'navigationEndpoint': {'browseEndpoint': {'browseId': CHANNEL}}}]}
        hits = []
        for vid, (title, media) in ({} if 'nothing' in query else self.videos).items():
            hit = {'videoId': vid, 'title': text(title), 'shortBylineText': owner, 'viewCountText': text('12,345 views'),
                   'descriptionSnippet': text(f'A result for {query}'),
                   'publishedTimeText': text('10 months ago' if vid == NEWER else '1 year ago')}
            if vid == 'mockLive000':
                hit['badges'] = [{'metadataBadgeRenderer': {'style': 'BADGE_STYLE_TYPE_LIVE_NOW'}}]
            else:
                hit['lengthText'] = text('{}:{:02}'.format(*divmod(round(media.seconds), 60)))
            if vid != 'mockUnlist0':
                hits.append({'videoRenderer': hit})
        return {'contents': {'twoColumnSearchResultsRenderer': {'primaryContents': {'sectionListRenderer': {
            'contents': [{'itemSectionRenderer': {'contents': hits}}]}}}}}
