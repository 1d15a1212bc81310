package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/progress"
)

// An s3Store is the Store under a prefix, which is empty or ends in a slash.
type s3Store struct {
	client         *minio.Client
	bucket, prefix string
}

func newS3Store(bucketAndPrefix string) (Store, error) {
	bucket, prefix, _ := strings.Cut(bucketAndPrefix, "/")
	if err := s3utils.CheckValidBucketName(bucket); err != nil {
		return nil, fmt.Errorf("s3://%s: %w", bucketAndPrefix, err)
	}
	if prefix != "" {
		prefix = strings.TrimSuffix(prefix, "/") + "/"
	}
	client, err := getClient()
	return &s3Store{client, bucket, prefix}, err
}

var sharedClient atomic.Pointer[minio.Client]

// getClient lets successive batches reuse connections. A failure is not kept, since it may pass.
func getClient() (*minio.Client, error) {
	if client := sharedClient.Load(); client != nil {
		return client, nil
	}
	client, err := newClient()
	sharedClient.Store(client)
	return client, err
}

// newClient has no default endpoint and queries no metadata service for credentials.
// Without credentials, requests are anonymous, which suits public archives.
func newClient() (*minio.Client, error) {
	endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")))
	isHTTP := err == nil && (endpoint.Scheme == "https" || endpoint.Scheme == "http")
	if !isHTTP || endpoint.Host == "" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("set AWS_ENDPOINT_URL to an endpoint with no bucket, such as https://s3.amazonaws.com")
	}
	keys, err := loadCredentials()
	if err != nil {
		return nil, fmt.Errorf("cannot load the S3 credentials: %w", err)
	}
	return minio.New(endpoint.Host, &minio.Options{
		Secure: endpoint.Scheme == "https",
		Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		Creds:  keys,
	})
}

// loadCredentials is anonymous only if none are configured. minio's chain would be so after any error.
func loadCredentials() (*credentials.Credentials, error) {
	keys := credentials.NewEnvAWS()
	value, err := keys.GetWithContext(nil)
	switch {
	case err != nil || value.AccessKeyID != "" && value.SecretAccessKey != "":
		return keys, err
	case value.AccessKeyID+value.SecretAccessKey+value.SessionToken != "":
		return nil, errors.New("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must both be set")
	}
	keys, profile := credentials.NewFileAWSCredentials("", ""), os.Getenv("AWS_PROFILE")
	value, err = keys.GetWithContext(nil)
	// minio gives no type to the errors for a missing profile and a missing home directory.
	_, homeErr := os.UserHomeDir()
	isUnconfigured := err == nil || os.IsNotExist(err) && os.Getenv("AWS_SHARED_CREDENTIALS_FILE") == "" ||
		err.Error() == `section "default" does not exist` || homeErr != nil && err.Error() == homeErr.Error()
	switch {
	case value.AccessKeyID != "":
		return keys, nil
	case profile == "" && isUnconfigured:
		return credentials.NewStatic("", "", "", credentials.SignatureAnonymous), nil
	}
	return nil, fmt.Errorf("profile %q: %w", cmp.Or(profile, "default"), cmp.Or(err, errors.New("it has no keys")))
}

func (s *s3Store) objectURL(objectName string) string { return "s3://" + s.bucket + "/" + objectName }

func (s *s3Store) objectName(url string) string { return strings.TrimPrefix(url, s.objectURL("")) }
func (s *s3Store) String() string               { return strings.TrimSuffix(s.Path(""), "/") }
func (s *s3Store) Path(key string) string       { return s.objectURL(s.prefix + key) }

// wrapS3Error prefixes err with url, and maps S3 error codes to their [fs] equivalents.
func wrapS3Error(url string, err error) error {
	switch minio.ToErrorResponse(err).Code {
	case minio.NoSuchKey:
		err = fs.ErrNotExist
	case minio.AccessDenied, "InvalidObjectState": // the latter is for an object in cold storage
		err = fmt.Errorf("%w (%w)", fs.ErrPermission, err)
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", url, err)
}

// listObjects requests one page at a time, and skips hidden files and directories.
func (s *s3Store) listObjects(ctx context.Context, startAfter string) iter.Seq2[minio.ObjectInfo, error] {
	options := minio.ListObjectsOptions{Prefix: s.prefix, StartAfter: startAfter, Recursive: true}
	return func(yield func(minio.ObjectInfo, error) bool) {
		for o := range s.client.ListObjectsIter(ctx, s.bucket, options) {
			if o.Err != nil {
				yield(o, wrapS3Error(s.String(), o.Err))
				return
			}
			progress.Report(ctx)
			isHidden := slices.ContainsFunc(strings.Split(strings.TrimPrefix(o.Key, s.prefix), "/"), files.IsHidden)
			if !isHidden && !strings.HasSuffix(o.Key, "/") && !yield(o, nil) {
				return
			}
		}
		if ctx.Err() != nil { // the client ends a cancelled listing without an error
			yield(minio.ObjectInfo{}, ctx.Err())
		}
	}
}

func (s *s3Store) IsEmpty(ctx context.Context) (bool, error) {
	for _, err := range s.listObjects(ctx, "") {
		return false, err
	}
	return true, nil
}

func (s *s3Store) ListRecordings(ctx context.Context, startAfter string) iter.Seq2[Recording, error] {
	return func(yield func(Recording, error) bool) {
		for o, err := range s.listObjects(ctx, s.objectName(startAfter)) {
			if (err != nil || audio.HasExtension(o.Key)) && !yield(Recording{s.objectURL(o.Key), o.Size}, err) {
				return
			}
		}
	}
}

func (s *s3Store) getObject(ctx context.Context, url string) (io.ReadCloser, minio.ObjectInfo, error) {
	core := minio.Core{Client: s.client}
	content, info, _, err := core.GetObject(ctx, s.bucket, s.objectName(url), minio.GetObjectOptions{})
	return content, info, wrapS3Error(url, err)
}

func (s *s3Store) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	content, _, err := s.getObject(ctx, s.Path(key))
	return content, err
}

// A zeroReader serves minio's progress option, which reads as many bytes as were uploaded.
type zeroReader struct{}

func (zeroReader) Read(p []byte) (int, error) { return len(p), nil }

func (s *s3Store) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	options := minio.PutObjectOptions{Progress: progress.NewReader(ctx, zeroReader{})}
	_, err := s.client.PutObject(ctx, s.bucket, s.prefix+key, content, size, options)
	return wrapS3Error(s.Path(key), err)
}

func (s *s3Store) Remove(ctx context.Context, key string) error {
	return wrapS3Error(s.Path(key), s.client.RemoveObject(ctx, s.bucket, s.prefix+key, minio.RemoveObjectOptions{}))
}

// Fetch downloads to a file, because decoding some formats needs seeking, and the file name may hold the start time.
func (s *s3Store) Fetch(ctx context.Context, name string) (string, func(), error) {
	content, info, err := s.getObject(ctx, name)
	if err != nil {
		return "", nil, err
	}
	defer content.Close()
	tempDirectory, err := os.MkdirTemp("", "earshot-")
	if err == nil {
		localPath := filepath.Join(tempDirectory, sanitizeBaseName(name))
		release := func() { _ = os.RemoveAll(tempDirectory) }
		if err = writeFile(localPath, progress.NewReader(ctx, content), info.LastModified); err == nil {
			return localPath, release, nil
		}
		release()
	}
	// err is not wrapped, so that an error of the temporary directory is not attributed to the recording.
	return "", nil, fmt.Errorf("cannot download %s: %s", name, err.Error())
}

func writeFile(path string, content io.Reader, modified time.Time) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(errors.Join(err, file.Close()), os.Chtimes(path, modified, modified))
}

// sanitizeBaseName returns the last element of url in a form that is valid on any file system.
func sanitizeBaseName(url string) string {
	const maxBytes = 200
	name := path.Base(url)
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`<>:"\|?*`, r) {
			return '-'
		}
		return r
	}, name[max(0, len(name)-maxBytes):])
}
